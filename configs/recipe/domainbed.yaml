# @package _global_
# The protocol behind DomainBed's published table (its commit 7df6f06). docs/domainbed.md explains it.
defaults:
  - override /backbone: resnet50
  - override /augment: domainbed

recipe:
  name: domainbed
  dataset: {image_size: 224, protocol: domainbed}
  backbone: {weights: tv_in1k}
  train:
    steps: 4801    # it takes 5,001, but last scores after 4,801
    eval_every: 300
    first_eval: 1
    val_by_domain: true
    val_augmented: true
    batch_size: 96
    batch_per_domain: 32
    replacement: true
    optimizer: adam
    lr: 5.0e-5
    weight_decay: 0
    schedule: constant
    freeze_bn: true
    tie_break: earliest
  methods:
    conststyle: {interval: 10}
    irm: {anneal: 500, select_early: true}
    vrex: {anneal: 500, select_early: true}
    eqrm: {burn_in: 2500, lr: 1.0e-6, select_early: true}

  draws: published    # or master, for the random settings of DomainBed's later versions
  search:             # keys of train, in the order in which they are drawn
    dropout: {name: resnet_dropout, choice: [0.0, 0.1, 0.5]}
    lr: {log10: [-5, -3.5]}
    batch_per_domain: {name: batch_size, log2: [3, 5.5], whole: true}
    weight_decay: {log10: [-6, -2]}

  datasets:
    domainnet:
      train: {steps: 5001, eval_every: 1000}
      search:
        batch_per_domain: {name: batch_size, log2: [3, 5], whole: true}

  budgets:
    # A sixteenth of the steps, with the methods' own schedules cut to match, which no draw changes.
    laptop:
      train: {steps: 301, eval_every: 50, batch_per_domain: 16, schedule: constant}
      methods: {irm: {anneal: 30}, vrex: {anneal: 30}, eqrm: {burn_in: 150}}
    smoke:
      train: {eval_every: 8, batch_per_domain: 4}
      methods: {irm: {anneal: 4}, vrex: {anneal: 4}, eqrm: {burn_in: 4}}
