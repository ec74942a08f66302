name: vrex
display_name: VREx
_target_: dgbench.methods.vrex.VREx
revision: 1

weight: null        # of the penalty, from the step `anneal` on
anneal: null        # the steps in which its weight is 1; by default a tenth of the run
select_early: null  # true lets a validation from before that step be selected, as DomainBed does

options:
  weight: {type: non_negative, default: 10.0, search: {name: vrex_lambda, log10: [-1, 5]}}
  anneal: {type: whole, default: null, search: {name: vrex_penalty_anneal_iters, log10: [0, 4]}}
  select_early: {type: flag, default: false, neutral: true}
