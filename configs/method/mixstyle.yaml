name: mixstyle
display_name: MixStyle
_target_: dgbench.methods.mixstyle.MixStyleMethod
revision: 1

positions: null
p: null
alpha: null      # mixing weights are drawn from Beta(alpha, alpha)
mix: null        # crossdomain fills each batch from two domains, and mixes one half with the other

options:
  positions: {type: positions, default: [2, 3, 4]}
  p: {type: probability, default: 0.5}
  alpha: {type: positive, default: 0.1}
  mix: {choices: [random, crossdomain], default: random}
