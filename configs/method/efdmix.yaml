name: efdmix
display_name: EFDMix
_target_: dgbench.methods.efdmix.EFDMixMethod
revision: 1

positions: null
p: null
alpha: null      # mixing weights are drawn from Beta(alpha, alpha)
mix: null        # as for mixstyle

options:
  positions: {type: positions, default: [2, 3, 4]}
  p: {type: probability, default: 0.5}
  alpha: {type: positive, default: 0.1}
  mix: {choices: [random, crossdomain], default: random}
