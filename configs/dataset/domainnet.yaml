# @package _global_
defaults:
  - override /recipe: finetune

dataset:
  name: domainnet
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [domainnet]
    domains: {clipart: [], infograph: [], painting: [], quickdraw: [], real: [], sketch: []}
    lists: {train: "{domain}_train.txt", test: "{domain}_test.txt"}
  about:
    title: DomainNet
    credit: The M3SDA project
    terms: Treat it as for non-commercial research; its page states the terms.
    page: http://ai.bu.edu/M3SDA/
