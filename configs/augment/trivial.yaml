# DomainBed's steps, and then TrivialAugment, which has nothing to tune. Some of its changes turn an image far.
defaults:
  - strong

name: trivial
trivial: 1.0
