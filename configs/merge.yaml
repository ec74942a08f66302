defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

how: diwa

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench merge
    template: |
      Train a sweep, and average its runs' weights into a new run. Source validation chooses the average.

        dgbench merge dataset=pacs recipe=finetune_vit method=erm train.lr=1e-5,3e-5,5e-5
        dgbench merge how=wise dataset=pacs recipe=finetune_vit method=erm

      how   diwa (default): the runs of one method, held-out set and seed, as far as they help
            uniform: all of those
            wise: each run, and the network that it started from; it needs train.probe_first=true

      All other keys are those of `dgbench train`. Runs that are finished are not trained again.
