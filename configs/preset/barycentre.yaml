# @package _global_
# Of the candidates in results/plans/digits_candidates.yaml, the best on source validation.
defaults:
  - override /method: conststyle

method:
  average: barycentre
