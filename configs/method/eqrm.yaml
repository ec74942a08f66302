name: eqrm
display_name: EQRM
_target_: dgbench.methods.eqrm.EQRM
revision: 1

quantile: null  # of the sources' risks
burn_in: null   # the steps of plain ERM
lr: null        # the rate after them

options:
  quantile: {type: probability, default: 0.75, search: {name: eqrm_quantile, uniform: [0.5, 0.99]}}
  burn_in: {type: whole, default: 2500, search: {name: eqrm_burnin_iters, log10: [2.5, 3.5]}}
  lr: {type: positive, default: 1.0e-6, search: {name: eqrm_lr, log10: [-7, -5]}}
