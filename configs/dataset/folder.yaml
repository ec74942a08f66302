# @package _global_
defaults:
  - override /recipe: finetune

dataset:
  name: folder
  _target_: dgbench.data.readers.own.read
  columns: {path: null, label: null, mask: null, domain: null, split: null, group: null}    # a manifest's own titles, or none
  splits: {train: null, val: null, test: null}    # your own words or numbers for each
  files: null               # where a manifest's images lie, with * for the cell: scans/*.png
  missing: null             # the labels and domains that mean "missing", if not the usual marks
  labels_are_classes: null  # true, though they look like several labels or like measurements
  lookalikes: null          # join or apart, for names such as Cat and cat, or 01 and 1
  ignore: null              # folders and files of a tree that are left out
  about:
    title: Your own folder tree or manifest
