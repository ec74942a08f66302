defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs_dir: ${oc.env:DGBENCH_RUNS,runs}
status: null    # only runs with this status, or one of a list

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench runs
    template: |
      List the runs with their status, size and cause of failure, and a live one's validation score and time left.

        dgbench runs
        dgbench runs 'status=[failed,killed]'

      runs_dir   where the runs are (default: DGBENCH_RUNS, else ./runs)
      status     running, killed, failed, stopped, damaged, diverged or done
