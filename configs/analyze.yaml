defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run: null              # a run id or its beginning, a run's folder, or a result.json
rule: source_val       # or last
positions: null        # default: where the method aligns, else 1, 2 and 3
images_per_class: 64   # in each domain
max_images: 5000       # in all
output: null           # a folder; default: analysis/ beside the record
bare: false
images: null           # labelled new images, in place of the run's own

runs_dir: ${oc.env:DGBENCH_RUNS,runs}
data_root: null        # default: the run's own if it is still there, else as in `dgbench train`
dataset:
  path: null           # where the run's own has moved to
own_code: null         # the folder that was the run's --config-dir
cache_dir: null        # default: as for data_root
device: auto

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench analyze
    template: |
      Draw a finished run's style statistics, their correlation, t-SNE of its features, confusion matrices,
      its most confident mistakes, and each domain's distance from the unified style beside its accuracy.

        dgbench analyze run=e57ee6
        dgbench analyze run=runs/pacs/csu-0f3c9a1b2d4e5f60 rule=last 'positions=[2,3]' output=figures

      run               a run id or its beginning, a run's folder, or a result.json
      images            labelled new images, as a tree or a manifest: draws the confusion and mistakes on those
      rule              whose weights: source_val or last
      positions         numbers or modules' names (default: where the method aligns, else 1, 2 and 3)
      images_per_class  in each domain (default: 64)
      max_images        in all (default: 5000)
      output            a folder (default: analysis/ beside the record; with images, in the working folder)
      bare              true leaves the small print off the figures, and writes it beside them
      runs_dir          where ids are looked up (default: DGBENCH_RUNS, else ./runs)
      own_code          the folder of your own method, backbone or dataset, if the run has one
      data_root, dataset.path, cache_dir    where these are, if they have moved
      device            auto, cpu, mps, cuda or cuda:N
