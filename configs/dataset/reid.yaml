# @package _global_
defaults:
  - override /task: retrieval
  - override /recipe: csu_reid

dataset:
  name: reid
  _target_: dgbench.data.readers.reid.read
  layout:
    domains:    # each with its folder's other names
      market1501: [Market-1501-v15.09.15, market]
      dukemtmc: [DukeMTMC-reID, duke]
    advice:
      market1501: Market-1501 comes from its authors, at http://www.liangzheng.org/Project/project_reid.html
      dukemtmc: >-
        DukeMTMC-reID was withdrawn by its owners, because the people in it had not consented.
        dgbench reads a copy that you already hold, and offers no download.
  budgets:
    laptop: {dataset: {image_size: [128, 64]}, train: {lr_warmup: 0}}
    smoke: {dataset: {image_size: [64, 32]}, train: {lr_warmup: 0, steps_per_epoch: 0}}
  about:
    title: Market-1501 and DukeMTMC-reID
    display_names: {reid: Re-identification, market1501: Market-1501, dukemtmc: DukeMTMC}
    credit: Zheng et al., ICCV 2015; Ristani et al. 2016, and Zheng, Zheng and Yang, ICCV 2017
    terms: >-
      Market-1501 is for research, and may not be passed on. DukeMTMC-reID was withdrawn by its owners,
      because the people in it had not consented, so dgbench offers no download.
    page: http://www.liangzheng.org/Project/project_reid.html
    counts:
      market1501: {test: 19281, all: 32217}
      dukemtmc: {test: 19889, all: 36411}
