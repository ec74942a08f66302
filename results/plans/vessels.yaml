title: Retinal vessels from four cameras
# vessels.csv lists each image with its first observer's mask, its set as the domain, and in CHASE_DB1 its child as the group.
settings:
  task: segmentation
  dataset: folder
  dataset.path: vessels.csv
  dataset.mask_values.vessel: [[255, 1, 2, 3]]    # HRF and LES tell arteries, veins and their crossings apart
  dataset.image_size: 384
  train.batch_size: 4
  train.epochs: 5
  train.steps_per_epoch: 50
  precision: bf16
runs:
  - method: [erm, dsu, csu]
  - {method: conststyle, method.interval: 2}
tables:
  - {published: false, worst: true}
