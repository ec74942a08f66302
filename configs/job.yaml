# What Hydra's launcher is given for one training run. dgbench.launch.launchers writes the settings to a file.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

job: null    # the number of that file

hydra:
  output_subdir: null
  job:
    name: dgbench
    chdir: false
