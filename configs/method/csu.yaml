name: csu
display_name: CSU
_target_: dgbench.methods.csu.CSUMethod
revision: 1

positions: null
p: null
alpha: null      # each image's perturbation is scaled by a draw from Beta(alpha, alpha)

options:
  positions: {type: positions, default: [0, 1, 2, 3, 4, 5]}
  p: {type: probability, default: 0.5}
  alpha: {type: positive, default: 0.1, search: {uniform: [0.1, 0.9]}}
