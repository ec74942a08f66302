defaults:
  - strong

name: domainbed
crop_original: true
