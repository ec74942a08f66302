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
    display_names:
      domainnet: DomainNet
      clipart: Clipart
      infograph: Infograph
      painting: Painting
      quickdraw: Quickdraw
      real: Real
      sketch: Sketch
    credit: The M3SDA project
    terms: Treat it as for non-commercial research; its page states the terms.
    page: http://ai.bu.edu/M3SDA/
    hub: {repository: wltjr1007/DomainNet, revision: ee20570ae7a29c51571e55a9a17983f7625295d6}
    classes: 345
    counts:
      clipart: {test: 14604, all: 48129}
      infograph: {test: 15582, all: 51605}
      painting: {test: 21850, all: 72266}
      quickdraw: {test: 51750, all: 172500}
      real: {test: 52041, all: 172947}
      sketch: {test: 20916, all: 69128}
    domainbed_name: DomainNet
    domainbed_order: [clipart, infograph, painting, quickdraw, real, sketch]
