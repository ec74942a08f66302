defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null
rule: source_val
runs_dir: ${oc.env:DGBENCH_RUNS,runs}
own_code: null
output: null
calibrate: true

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench export
    template: |
      Write a finished run's model as an ONNX file, with its normalisation and ConstStyle's test-time alignment.

        dgbench export run=e57ee6 output=model.onnx

      output        a .onnx file (default: model.onnx, if there is none yet)
      calibrate     false leaves the confidence as the network gives it (default: true)
      run           a run id or its beginning, a run's folder, or a result.json
      rule          whose weights: source_val (default) or last
      method.alpha  ConstStyle's test-time alpha (default: the run's)
      runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
      own_code      the folder of your own method or backbone, if the run has one
