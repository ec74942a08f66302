# @package _global_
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
  about:
    title: PACS
    display_names: {pacs: PACS, art_painting: Art, cartoon: Cartoon, photo: Photo, sketch: Sketch}
    credit: Li, Yang, Song and Hospedales, ICCV 2017
    terms: Treat it as for non-commercial research; its authors set the terms.
    downloads:
      - {url: "https://drive.google.com/uc?id=1m4X4fROCCXMO0lRLrr6Zz9Vb3974NWhE", file: pacs.zip}
    hub: {repository: flwrlabs/pacs, revision: 394113073258ead631f617d2e13bb377c0715c4b}
    classes: 7
    counts:
      art_painting: {train: 1840, val: 208, test: 2048, all: 2048}
      cartoon: {train: 2107, val: 237, test: 2344, all: 2344}
      photo: {train: 1499, val: 171, test: 1670, all: 1670}
      sketch: {train: 3530, val: 398, test: 3928, all: 3928}
    domainbed_name: PACS
    domainbed_order: [art_painting, cartoon, photo, sketch]
