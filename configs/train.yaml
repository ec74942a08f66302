# A null is filled in by dgbench.config.resolve. Lowest first: the method's default, the recipe,
# the weights' optimiser settings, the budget, and a value given here or on the command line.
# `print_config=true` shows the result.
defaults:
  - _self_
  - train_command
  - method: conststyle
  - augment: none
  - backbone: resnet18
  - recipe: finetune
  - dataset: demo        # picks its recipe, which picks the backbone and the augmentation
  - budget: paper
  - speed: default
  - logger: none
  - preset: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

target: all              # all, a domain, a list of domains held out together, or none
holdout: 1               # with target=all: hold out every set of this many domains
sources: null            # the domains to train on, if not all the others
seed: 0

dataset:
  path: null             # default: found under data_root
  domains: null          # use only these domains
  image_size: null       # one side, [height, width], or native: the size that the weights were trained at
  resample: null         # bilinear or bicubic
  value_range: null      # [black, white] of images with more than 8 bits, such as [0, 4095]
  limit: null            # at most this many images per domain and split
  skip_unreadable: false
  encoding: null         # of a manifest or split lists that are not Unicode, such as cp1251

backbone:
  weights: null          # auto (the default), a timm tag, a file, or none
  mean: null             # default: the recipe's, else the weights' own
  std: null
  head: null             # linear, embedding or bn_neck
  unstrided_last_stage: null

augment:                 # docs/datasets.md explains each step
  flip: null
  quarter_turn: null
  zoom_crop: null
  min_area: null
  pad_crop: null
  brightness: null
  contrast: null
  saturation: null
  hue: null
  grey: null

train:
  epochs: null
  steps: null            # in place of epochs
  eval_every: null       # steps between validations; by default, after each epoch
  patience: null         # stop after this many validations without a better score
  batch_size: null
  batch_per_domain: null # in place of batch_size: images from each source in every batch
  optimizer: null        # sgd, adam or adamw
  lr: null
  momentum: null         # sgd only
  weight_decay: null
  schedule: null         # cosine, step or constant
  schedule_per: null     # epoch or step
  decay_every: null      # under schedule=step, the epochs between divisions by ten
  decay_at: null         # or the epochs after which it divides
  lr_warmup: null        # epochs in which the rate rises from a hundredth
  data_share: null       # train on this share of the training images
  steps_per_epoch: null  # 0 is one pass over the images
  images_per_class: null # in each batch; 0 is a plain shuffle
  label_smoothing: null
  triplet: null          # the weight of the batch-hard triplet loss
  backbone_lr_scale: null    # 0 freezes the backbone
  balance: null          # draw evenly from each class, domain or both
  class_weights: null    # balanced, or {name: weight}
  average: null          # score averaged weights: ema or swad
  ema_decay: null
  swad_patience: null
  swad_overfit_patience: null
  swad_tolerance: null

eval:
  metric: accuracy       # selects the epoch on source validation; or balanced_accuracy, macro_f1, auroc, mAP
  oracle: false          # also score the target after every epoch, as the released code does

device: auto             # auto, cpu, mps, cuda or cuda:N
precision: fp32          # or bf16

data_root: ${oc.env:DGBENCH_DATA,data}
cache_dir: ${oc.env:DGBENCH_CACHE,null}    # default: the user's cache folder
runs_dir: ${oc.env:DGBENCH_RUNS,runs}

rerun: false             # train again even if the run is done
print_config: false      # print the resolved settings instead of training

# Settings that come with pretrained weights. a1_in1k hardly trains under the papers' SGD.
weights_settings:
  a1_in1k:
    train: {optimizer: adamw, lr: 0.001, weight_decay: 0.05}
