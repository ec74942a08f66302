defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null
rule: source_val
runs_dir: ${oc.env:DGBENCH_RUNS,runs}
own_code: null
output: null
per_image: null
usual_mix: false
device: auto

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench evaluate
    template: |
      Score a finished run on other domains, another dataset or other test-time settings. It changes no record.

        dgbench evaluate run=e57ee6 method.alpha=0,0.5,1
        dgbench evaluate run=e57ee6 dataset=folder dataset.path=new_images target=night output=scores.csv

      dataset, dataset.KEY, data_root, cache_dir
                    as in `dgbench train` (default: the run's dataset). Classes are matched by name
      target        a domain, a list, or all (default: those that the run held out, else all)
      output        also write a .csv file
      per_image     a .csv file with a row for each image
      adapt         bn, tent or t3a: adapt to these images while labelling them; adapt.KEY sets its options
      usual_mix     true if the images have about the training mix of classes, so that bn and tent are never set aside
      run           a run id or its beginning, a run's folder, or a result.json
      rule          whose weights: source_val (default) or last
      method.alpha  ConstStyle's test-time alpha (default: the run's); or several
      runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
      own_code      the folder of your own method or backbone, if the run has one
      device        auto, cpu, mps, cuda or cuda:N
