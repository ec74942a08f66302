name: conststyle
display_name: ConstStyle
_target_: dgbench.methods.conststyle.ConstStyleMethod
revision: 1

positions: null
p: null
alpha: null            # at test time, the share of an image's own style that is kept
selection_alpha: null  # the alpha at which the epoch is selected, so that alpha never causes training
clusters: null
warmup: null           # epochs of plain ERM before the first fit
interval: null         # epochs between fits
variant: null          # where the unified style comes from
average: null          # how the clusters are merged
strength: null         # the share of the drawn style in training; 0.5 in the released digit and CIFAR code
solver: null           # who fits the mixture; they agree but for rounding

options:
  positions: {type: positions, default: [1, 2, 3]}
  p: {type: probability, default: 0.5}
  alpha: {type: probability, default: 0.5, test_time: selection_alpha}
  selection_alpha: {type: probability, default: 0.5}
  clusters: {type: count, default: 4, search: {choice: [1, 2, 3, 4, 5]}}
  warmup: {type: count, default: 1}
  interval: {type: count, default: 25}
  variant: {choices: [gmm, domain_label, pretrained_features], default: gmm}
  average: {choices: [mean, barycentre], default: mean}
  strength: {type: probability, default: 1.0}
  solver: {choices: [torch, sklearn], default: torch, neutral: torch}
