# @package _global_
defaults:
  - override /recipe: csu_camelyon17

dataset:
  name: camelyon17
  _target_: dgbench.data.readers.camelyon17.read
  # patients: leave one hospital out, and validate on whole patients of the others.
  # wilds: train on centres 0, 3 and 4, validate on centre 1, test on centre 2.
  split: patients
  layout:
    folders: [camelyon17_v1.0, camelyon17, camelyon17_wilds]
  budgets:
    # One epoch over all the patches would take a laptop most of an hour. smoke has a limit of its own.
    laptop: {dataset: {limit: 2000}}
  about:
    title: Camelyon17-WILDS
    display_names:
      camelyon17: Camelyon17
      center_0: Centre 0
      center_1: Centre 1
      center_2: Centre 2
      center_3: Centre 3
      center_4: Centre 4
    credit: Bandi et al. 2018; this version by Koh et al. 2021
    terms: In the public domain (CC0).
    downloads:
      - url: https://worksheets.codalab.org/rest/bundles/0xe45e15f39fb54e9d9e919556af67aabe/contents/blob/
        file: camelyon17_v1.0.tar.gz
    hub: {repository: wltjr1007/Camelyon17-WILDS, revision: d784d5344ba6c967f83f9f3d9b2f1e2a4d6eb78f}
    classes: 2
    counts:
      center_0: {test: 59436, all: 59436}
      center_1: {train: 0, val: 34904, test: 34904, all: 34904}
      center_2: {train: 0, val: 0, test: 85054, all: 85054}
      center_3: {test: 129838, all: 129838}
      center_4: {test: 146722, all: 146722}
