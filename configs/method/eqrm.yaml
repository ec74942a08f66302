name: eqrm
display_name: EQRM
_target_: dgbench.methods.eqrm.EQRM
revision: 1

quantile: null      # of the sources' risks
burn_in: null       # the steps of plain ERM; by default half of the run
lr: null            # the rate after them; by default a fiftieth of train.lr
select_early: null  # true lets a validation within the burn-in be selected, as DomainBed does

options:
  quantile: {type: probability, default: 0.75, search: {name: eqrm_quantile, uniform: [0.5, 0.99]}}
  burn_in: {type: whole, default: null, search: {name: eqrm_burnin_iters, log10: [2.5, 3.5]}}
  lr: {type: positive, default: null, search: {name: eqrm_lr, log10: [-7, -5]}}
  select_early: {type: flag, default: false, neutral: true}
