# The paper does not name its dataset. Run this with no other job on the device.
title: "ConstStyle, Table 12: seconds per epoch, against the training set's size"
runs:
  - dataset: pacs
    target: sketch
    method: conststyle
    method.interval: 1    # so that every epoch but the last includes a fit
    train.epochs: 4
    train.data_share: [0.25, 0.5, 0.75, 1]
tables:
  - {columns: [train_images, train.data_share], metric: seconds_per_epoch, plot: timing}
published: [conststyle-table12-scaling]
