# @package hydra
# How Hydra runs `dgbench train`. Runs keep their own records, so Hydra writes none.
output_subdir: null
run:
  dir: .
help:
  app_name: dgbench train
  template: |
    Train a method on some domains, and score it on the held-out ones.

      dgbench train                                       ConstStyle on generated digits
      dgbench train method=csu dataset=pacs budget=laptop target=sketch
      dgbench train dataset=folder dataset.path=my_images  a <domain>/<class>/<image> tree
      dgbench train -m method=erm,conststyle seed=0,1,2    a sweep
      dgbench train -m seed=0,1 hydra/launcher=joblib      in parallel; or submitit_slurm

    Choose with GROUP=NAME (backbone also takes any timm model's name):

    $APP_CONFIG_GROUPS
    Set any key with KEY=VALUE. The usual ones:

      target, holdout, sources, seed, device, precision, rerun
      method.positions, method.p, method.alpha, method.clusters
      dataset.path, dataset.domains, dataset.image_size, backbone.weights
      train.epochs, train.batch_size, train.lr, eval.metric, eval.oracle
      data_root, cache_dir, runs_dir

    print_config=true prints every setting as it would be used. --hydra-help lists Hydra's own flags.
