defaults:
  - _self_
  - method: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

only: null    # a check, or a list of them

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench check
    template: |
      Run the conformance checks on a method, with its defaults, on generated images.

        dgbench check method=csu
        dgbench check --config-dir my_folder method=mine method.p=1 only=resumes_exactly

      method   the one to check; method.* sets its options
      only     one check, or a list of them

      The exit status is 1 if any check fails.
