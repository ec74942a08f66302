defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seeds: null
methods: null
datasets: null
trials: null
draws: null
dry_run: false
skip_missing: false
runs_dir: ${oc.env:DGBENCH_RUNS,runs}
output: null
bare: false
verify: false

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench reproduce
    template: |
      Train the runs that an experiment lacks, and render its tables and figures.

        dgbench reproduce                                         list the experiments
        dgbench reproduce experiment=csu_table1 dry_run=true      the runs, the time and the disk
        dgbench reproduce experiment=csu_table1 budget=laptop 'methods=[erm,csu]' 'seeds=[0,1,2]'

      experiment     a name, a YAML file of your own, a list of them, or all
      budget         paper (default), laptop or smoke
      seeds, methods, datasets, trials, draws
                     replace the experiment's own
      dry_run        true trains nothing
      skip_missing   true leaves out the datasets that you do not have
      runs_dir       where the runs are (default: DGBENCH_RUNS, else ./runs)
      output         the folder for the experiments' tables and figures (default: runs_dir/experiments)
      bare           true writes only LaTeX's tabular, and figures without title and small print
      verify         true trains every run again, keeps the stored ones, and says which cells match

      Any key of `dgbench train` applies to every run. hydra/launcher=joblib or submitit_slurm runs them in parallel.
