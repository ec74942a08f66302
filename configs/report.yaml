defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs_dir: ${oc.env:DGBENCH_RUNS,runs}
format: null         # terminal, markdown or csv; default: by the output's suffix, else terminal
output: null         # a file; default: standard output
rule: source_val     # source_val, last or oracle
metric: accuracy     # or any other that the runs recorded

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench report
    template: |
      Tabulate the recorded runs: method × held-out domain, as mean ± sample deviation over seeds.

        dgbench report
        dgbench report format=csv rule=last output=scores.csv

      runs_dir   where the runs are (default: DGBENCH_RUNS, else ./runs)
      format     terminal, markdown or csv
      output     a file to write, instead of standard output
      rule       which epoch is scored: source_val, last, or oracle (selected on test data)
      metric     accuracy, balanced_accuracy, macro_f1, auroc or calibration_error; mAP, R1, R5 or R10
