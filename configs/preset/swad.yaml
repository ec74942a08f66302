# @package _global_
# SWAD as its authors run it under DomainBed's protocol. For VLCS they validate every 50 steps, with a tolerance of 0.2.
train:
  average: swad
  eval_every: 100
  val_augmented: false
