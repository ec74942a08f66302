# A null is filled in by dgbench.config.resolve. Lowest first: the method's default, the recipe,
# the weights' optimiser settings, the budget, and a value given here or on the command line.
# `print_config=true` shows the result.
defaults:
  - _self_
  - task: classification # what the labels are: also multilabel, regression, segmentation or retrieval
  - method: conststyle   # how to train; A+B combines two
  - augment: none        # random changes to the training images; the recipe picks one
  - backbone: resnet18   # the network: any timm model, as NAME or NAME.TAG, or one of dgbench's own; the recipe picks one
  - recipe: finetune     # a set of training settings; the dataset picks one
  - dataset: demo        # the images; folder stands for your own
  - budget: paper        # how much of the recipe to spend: paper, laptop or smoke
  - adapt: none          # adapt to the held-out images when scoring: bn, tent or t3a
  - speed: default       # or gpu
  - logger: none         # or tensorboard or wandb
  - preset: null         # a named set of keys; barycentre is ConstStyle with method.average=barycentre

target: all              # what is held out: all (each in turn), a domain, a list held out together, or none
holdout: 1               # with target=all: hold out every set of this many domains
sources: null            # the domains to train on, if not all the others
seed: 0                  # under one seed, methods that sample alike see the same batches
draw: 0                  # under recipe=domainbed: which of its random settings to take; 0 is the defaults

dataset:
  path: null             # where it lies, if not under data_root
  domains: null          # use only these domains
  image_size: null       # one side, [height,width], or native for the weights' own; the aspect is not kept
  resample: null         # bilinear (the default) or bicubic
  value_range: null      # [black,white] of images with more than 8 bits; by default, from the sources
  bands: null            # of images with further bands: one, or [red,green,blue], counted from 1
  page: null             # of files with several pages or frames: which to read, counted from 1
  limit: null            # at most this many images per domain and split, from each class in turn
  share: null            # or this share of each domain, class and split, which keeps the mix of classes
  folds: null            # cut a dataset of one domain into so many, to hold out in turn; groups stay whole
  protocol: null         # domainbed for DomainBed's splits, in place of the dataset's own
  skip_unreadable: false # leave out unreadable images, and count them, instead of stopping
  label_separator: null  # under task=multilabel: what stands between the labels in one cell
  blanks: null           # likewise: an empty cell beside zeros is negative, or ignore leaves it out
  uncertain: null        # likewise, for -1: negative, positive or ignore
  mask_values: null      # under task=segmentation: each class's values, as {vessel:[1,255]}
  mask_ignore: null      # likewise: the value of pixels without a label
  encoding: null         # of a manifest, split lists or folder names that are not UTF-8, such as cp1251

backbone:
  weights: null          # auto (the default), a timm tag, a file, or none
  weights_prefix: null   # of a file with several sets of weights, what the names of the wanted one start with
  options: null          # arguments of the backbone, such as backbone.options.drop_path_rate=0.1 for timm's
  mean: null             # the input's normalisation; by default the recipe's, else the weights' own
  std: null              # likewise
  head: null             # linear (the default), embedding, bn_neck, or probe, which trains on cached features
  projected: null        # true keeps a CLIP's projection, and gives unit vectors
  unstrided_last_stage: null    # true keeps the last stage at the resolution of the one before

augment:
  flip: null             # the probability of a mirror image
  quarter_turn: null     # the probability of turning by a right angle
  zoom_crop: null        # the probability of enlarging by an eighth and cropping back
  min_area: null         # the least share of the area that a random crop keeps
  crop_original: null    # true draws that crop's shape on the image before it was resized
  pad_crop: null         # pixels of black border, from which a crop is taken
  brightness: null       # as in torchvision's ColorJitter
  contrast: null         # likewise
  saturation: null       # likewise
  hue: null              # likewise
  grey: null             # the probability of losing colour
  trivial: null          # the probability of one more change, drawn by torchvision's TrivialAugmentWide

train:
  epochs: null           # passes over the training images
  steps: null            # optimiser steps, in place of epochs
  eval_every: null       # steps between validations; by default, after each epoch
  first_eval: null       # the step after which the first of those comes
  val_by_domain: null    # true averages the sources' validation scores, instead of pooling their images
  val_augmented: null    # true augments the validation images too
  patience: null         # stop after this many validations without a better score, or loss at a tie
  tie_break: null        # among equal scores: the lowest validation loss, or as in the papers' recipes the earliest
  batch_size: null       # images per step
  batch_per_domain: null # in place of batch_size: images from each source in every batch
  replacement: null      # true draws those with replacement
  optimizer: null        # sgd, adam or adamw
  lr: null               # the learning rate
  momentum: null         # sgd only; 0.9
  weight_decay: null     # the optimiser's
  final_weight_decay: null   # moves the decay to this by the last epoch, so that validation picks a strength
  schedule: null         # cosine (to 0), step, constant, or restarts (a cosine in each epoch)
  schedule_per: null     # whether the rate moves every epoch or every step
  decay_every: null      # under schedule=step, the epochs between divisions by ten; 20
  decay_at: null         # or the epochs after which it divides
  lr_warmup: null        # epochs in which the rate rises from a hundredth
  data_share: null       # train on this share of the training images, a fixed random subset
  steps_per_epoch: null  # 0 is one pass over the images
  images_per_class: null # in each batch; 0 is a plain shuffle
  label_smoothing: null  # as in PyTorch's cross-entropy
  triplet: null          # the weight of the batch-hard triplet loss
  backbone_lr_scale: null    # the backbone's share of the rate; 0 freezes it, BatchNorm statistics included
  layer_decay: null      # each layer of the backbone gets this share of the next one's rate
  lora_rank: null        # train corrections of this rank, in place of the backbone's weights
  probe_first: null      # true fits the head to the initial features before the first step
  solve: null            # under recipe=probe, ERM's head is solved for; false takes steps, as the other methods do
  prompts: null          # texts with {} for a class's name, toward whose CLIP embeddings a solved head is pulled
  zero_shot: null        # true takes those embeddings as the head
  teacher: null          # a CLIP, as NAME.TAG, that the network also learns from, by those prompts; or none
  freeze_bn: null        # true keeps BatchNorm's initial statistics; its scales and shifts still train
  dropout: null          # on the backbone's features
  balance: null          # class, domain or both: each epoch draws equally many images from each
  class_weights: null    # in the loss: balanced (by inverse frequency), or {name:weight}
  average: null          # score averaged weights: ema or swad
  ema_decay: null        # per step; 0.999
  swad_patience: null    # validations that decide where SWAD's valley starts; 3
  swad_overfit_patience: null    # validations that decide where it ends; 6
  swad_tolerance: null   # how far its ceiling is raised; 0.3

eval:
  metric: null           # selects the epoch on source validation: accuracy (the default), balanced_accuracy, macro_f1 or auroc; other tasks have their own
  oracle: false          # also score the target at every validation, as the papers' code does

device: auto             # CUDA if present, else MPS, else the CPU; or cpu, mps, cuda, cuda:N
precision: fp32          # or bf16: autocast, with style statistics in fp32

data_root: null          # where datasets are looked for, and only read: DGBENCH_DATA, else ./data
cache_dir: null          # decoded images, which are safe to delete: DGBENCH_CACHE, else ~/.cache/dgbench
runs_dir: null           # records and weights: DGBENCH_RUNS, else ./runs

rerun: false             # train again even if the run is done
print_config: false      # print the resolved settings instead of training

# Settings that come with pretrained weights. a1_in1k hardly trains under the papers' SGD.
weights_settings:
  a1_in1k:
    train: {optimizer: adamw, lr: 0.001, weight_decay: 0.05}

hydra:
  job:
    name: dgbench    # what Slurm calls the jobs
