# @package _global_
defaults:
  - override /recipe: csu_office_home

dataset:
  name: office_home
  _target_: dgbench.data.readers.benchmark.read
  layout:
    folders: [office_home_dg, office_home, OfficeHomeDataset_10072016, OfficeHomeDataset]
    domains: {art: [], clipart: [], product: [], real_world: []}
  about:
    title: Office-Home
    display_names: {office_home: Office-Home, art: Art, clipart: Clipart, product: Product, real_world: Real}
    credit: Venkateswara et al., CVPR 2017
    terms: Treat it as for non-commercial research; its page states the terms.
    page: http://hemanthdv.org/OfficeHome-Dataset/
    downloads:
      - {url: "https://drive.google.com/uc?id=1gkbf_KaxoBws-GWT3XIPZ7BnkqbAxIFa", file: office_home_dg.zip}
    hub: {repository: flwrlabs/office-home}
    classes: 65
    counts: {art: {all: 2427}, clipart: {all: 4365}, product: {all: 4439}, real_world: {all: 4357}}
    domainbed_name: OfficeHome
    domainbed_order: [art, clipart, product, real_world]
