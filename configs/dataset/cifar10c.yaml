# @package _global_
defaults:
  - override /recipe: conststyle_cifar

dataset:
  name: cifar10c
  _target_: dgbench.data.readers.cifar_c.read
  corruptions: official    # or generated, from the clean test set
  per_severity: null       # score only this many images of each corruption and severity
  layout:
    classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  budgets:
    laptop: {dataset: {image_size: 32, per_severity: 200}}
    smoke: {dataset: {per_severity: 2}}
  about:
    title: CIFAR-10-C
    display_names: {cifar10c: CIFAR-10-C}
    credit: Krizhevsky 2009; corruptions by Hendrycks and Dietterich, ICLR 2019
    terms: Cite both sources; their pages state the terms.
    page: https://www.cs.toronto.edu/~kriz/cifar.html and https://zenodo.org/record/2535967
    downloads:
      # The checksum is the one that torchvision verifies.
      - url: https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz
        file: cifar-10-python.tar.gz
        checksum: md5:c58f30108f718f92721af3b95e74349a
      - url: https://zenodo.org/record/2535967/files/CIFAR-10-C.tar
        file: CIFAR-10-C.tar
        checksum: md5:56bf5dcef84df0e2308c6dcbcbbd8499
    classes: 10
    counts: {clean: {all: 50000}}
