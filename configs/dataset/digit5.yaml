# @package _global_
defaults:
  - override /recipe: conststyle_digit5

dataset:
  name: digit5
  _target_: dgbench.data.readers.digit5.read
  train_images: 10000    # per source domain: a fixed random subset, where it has more
  form: auto             # mat, folders, or auto: the .mat files if they are found
  budgets:
    # AdamW, so that both backbones learn within a few epochs.
    laptop: {dataset: {image_size: 32}, train: {epochs: 5, optimizer: adamw, lr: 0.001, weight_decay: 0.05}}
  about:
    title: Digit5
    display_names: {digit5: Digit5, mnist: MNIST, mnist_m: MNIST-M, svhn: SVHN, syn: SYN, usps: USPS}
    credit: The M3SDA project, from MNIST, MNIST-M, SVHN, SYN and USPS
    terms: Treat it as for non-commercial research; each of its five sources sets its own terms.
    page: https://github.com/VisionLearningGroup/VisionLearningGroup.github.io/tree/master/M3SDA/code_MSDA_digit
    classes: 10
    counts:
      mnist: {train: 10000, test: 10000}
      mnist_m: {train: 10000, test: 10000}
      svhn: {train: 10000, test: 26032}
      syn: {train: 10000, test: 9000}
      usps: {train: 7438, test: 1860}
