name: vrex
display_name: VREx
_target_: dgbench.methods.vrex.VREx
revision: 1

weight: null  # of the penalty, from the step `anneal` on
anneal: null  # the steps in which its weight is 1

options:
  weight: {type: non_negative, default: 10.0, search: {name: vrex_lambda, log10: [-1, 5]}}
  anneal: {type: whole, default: 500, search: {name: vrex_penalty_anneal_iters, log10: [0, 4]}}
