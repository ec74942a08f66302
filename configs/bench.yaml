defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

only: null
rounds: 7
size: full
device: auto
output: bench.json

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench bench
    template: |
      Time dgbench beside the conventional way: textbook layers, a PIL DataLoader, NCHW and scikit-learn's mixture.
      It needs no data, and takes about 20 minutes on two cores. Leave the machine alone meanwhile.

        dgbench bench
        dgbench bench 'only=[refit,digits]' rounds=3

      only      one or more of: layers, wide, refit, pacs, digits, startup, scaling
      rounds    how often each contender takes its turn (default 7)
      size      full (default), or smoke: tiny, to see that it runs
      device    auto (default), cpu, mps, cuda or cuda:N
      output    the JSON file (default bench.json)
