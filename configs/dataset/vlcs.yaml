# @package _global_
defaults:
  - override /recipe: csu_pacs

dataset:
  name: vlcs
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [vlcs]
    domains: {caltech: [Caltech101], labelme: [], pascal: [VOC2007], sun: [SUN09]}
  about:
    title: VLCS
    display_names: {vlcs: VLCS, caltech: Caltech, labelme: LabelMe, pascal: VOC, sun: SUN}
    credit: As distributed with DomainBed and Dassl, from Caltech101, LabelMe, VOC2007 and SUN09
    terms: Treat it as for non-commercial research; each of its four sources sets its own terms.
    page: https://github.com/facebookresearch/DomainBed
    classes: 5
    domainbed_name: VLCS
    domainbed_order: [caltech, labelme, sun, pascal]
