name: domain_mixup
display_name: Domain Mixup
_target_: dgbench.methods.domain_mixup.DomainMixup
revision: 1

alpha: null  # each pair's share is drawn from Beta(alpha, alpha)

options:
  alpha: {type: positive, default: 0.2, search: {name: mixup_alpha, log10: [-1, 1]}}
