# @package _global_
defaults:
  - override /recipe: finetune

dataset:
  name: terra_incognita
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [terra_incognita]
    domains: {location_38: [], location_43: [], location_46: [], location_100: []}
  about:
    title: TerraIncognita
    display_names:
      terra_incognita: TerraIncognita
      location_38: L38
      location_43: L43
      location_46: L46
      location_100: L100
    credit: As prepared by DomainBed's download script
    terms: Its publishers set the terms.
    page: https://github.com/facebookresearch/DomainBed
    classes: 10
    domainbed_name: TerraIncognita
    domainbed_order: [location_100, location_38, location_43, location_46]
