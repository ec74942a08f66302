name: irm
display_name: IRM
_target_: dgbench.methods.irm.IRM
revision: 1

weight: null        # of the penalty, from the step `anneal` on
anneal: null        # the steps in which its weight is 1; by default a tenth of the run
select_early: null  # true lets a validation from before that step be selected, as DomainBed does

options:
  weight: {type: non_negative, default: 100.0, search: {name: irm_lambda, log10: [-1, 5]}}
  anneal: {type: whole, default: null, search: {name: irm_penalty_anneal_iters, log10: [0, 4]}}
  select_early: {type: flag, default: false, neutral: true}
