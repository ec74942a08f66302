defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null
rule: source_val
runs_dir: ${oc.env:DGBENCH_RUNS,runs}
own_code: null
images: null
output: null
calibrate: true
usual_mix: false
device: auto

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench predict
    template: |
      Label images with a finished run's model, as CSV with each class's probability.

        dgbench predict run=e57ee6 images=new_photos output=labels.csv

      images        a folder, searched at any depth; a manifest, which needs no labels; or one image
      dataset.columns.path, dataset.encoding, dataset.files, dataset.ignore
                    how to read the manifest or folder, as in `dgbench train`
      dataset.value_range, dataset.bands, dataset.page
                    how to read the images (default: as the run did)
      output        a .csv file (default: standard output)
      calibrate     false leaves the confidence as the network gives it (default: true)
      adapt         bn, tent or t3a: adapt to these images while labelling them; adapt.KEY sets its options
      usual_mix     true if the images have about the training mix of classes, so that bn and tent are never set aside
      run           a run id or its beginning, a run's folder, or a result.json
      rule          whose weights: source_val (default) or last
      method.alpha  ConstStyle's test-time alpha (default: the run's)
      runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
      own_code      the folder of your own method or backbone, if the run has one
      device        auto, cpu, mps, cuda or cuda:N
