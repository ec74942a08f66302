# From neither paper. Every method gets the same number of trials, and the same learning rates.
title: ConstStyle against CSU, tuned alike on source data
settings: {dataset: pacs, eval.oracle: true}
seeds: [0, 1, 2, 3, 4]
trials: 5
runs:
  - method: erm
    search: &rate
      train.lr: {log_uniform: [0.0003, 0.003]}
  - method: csu
    search:
      <<: *rate
      method.p: {uniform: [0.2, 1]}
      method.alpha: {uniform: [0.1, 0.9]}
  - method: conststyle
    search: &conststyle
      <<: *rate
      method.p: {uniform: [0.2, 1]}
      method.alpha: {uniform: [0.1, 0.9]}
  # The control has no test-time alignment. It shares the trainings above.
  - {method: conststyle, method.alpha: 1, search: *conststyle}
tables:
  - {published: false, worst: true}
  - {published: false, baseline: csu}
  - {published: false, rule: all}
