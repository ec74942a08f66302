# @package _global_
# Li, Yang, Song and Hospedales, ICCV 2017.
defaults:
  - override /recipe: conststyle_pacs

dataset:
  name: pacs
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [pacs, kfold]
    domains: {art_painting: [], cartoon: [], photo: [], sketch: []}    # each with its other names
    lists:
      train: "{domain}_train_kfold.txt"
      val: "{domain}_crossval_kfold.txt"
      test: "{domain}_test_kfold.txt"
    # Corrupt in the official archive and skipped by both papers' code, so left out even where intact.
    exclude: [sketch/dog/n02103406_4068-1.png]
