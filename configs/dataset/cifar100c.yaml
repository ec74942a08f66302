# @package _global_
defaults:
  - override /recipe: conststyle_cifar

dataset:
  name: cifar100c
  _target_: dgbench.data.readers.cifar_c.read
  corruptions: official    # or generated, from the clean test set
  per_severity: null       # score only this many images of each corruption and severity
  layout:
    classes: 100
  budgets:
    laptop: {dataset: {image_size: 32, per_severity: 200}}
    smoke: {dataset: {per_severity: 2}}
  about:
    title: CIFAR-100-C
    display_names: {cifar100c: CIFAR-100-C}
    credit: Krizhevsky 2009; corruptions by Hendrycks and Dietterich, ICLR 2019
    terms: Cite both sources; their pages state the terms.
    page: https://www.cs.toronto.edu/~kriz/cifar.html and https://zenodo.org/record/3555552
    downloads:
      # The checksum is the one that torchvision verifies.
      - url: https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz
        file: cifar-100-python.tar.gz
        checksum: md5:eb9058c3a382ffc7106e4002c42a8d85
      - url: https://zenodo.org/record/3555552/files/CIFAR-100-C.tar
        file: CIFAR-100-C.tar
        checksum: md5:11f0ed0f1191edbf9fa23466ae6021d3
    classes: 100
    counts: {clean: {all: 50000}}
