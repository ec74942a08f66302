# @package _global_
defaults:
  - override /recipe: conststyle_digit5_released

dataset:
  name: digits_dg
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [digits_dg]
    domains: {mnist: [], mnist_m: [], svhn: [], syn: []}
  budgets:
    laptop: {dataset: {image_size: 32}, train: {epochs: 5, optimizer: adamw, lr: 0.001, weight_decay: 0.05}}
  about:
    title: Digits-DG
    display_names: {digits_dg: Digits-DG, mnist: MNIST, mnist_m: MNIST-M, svhn: SVHN, syn: SYN}
    credit: As distributed with Dassl, from MNIST, MNIST-M, SVHN and SYN
    terms: Treat it as for non-commercial research; each of its four sources sets its own terms.
    downloads:
      - {url: "https://drive.google.com/uc?id=15V7EsHfCcfbKgsDmzQKj_DfXt_XYp_P7", file: digits_dg.zip}
    classes: 10
    counts: {mnist: {all: 6000}, mnist_m: {all: 6000}, svhn: {all: 6000}, syn: {all: 6000}}
