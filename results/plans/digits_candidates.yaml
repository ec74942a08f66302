# Fixed before any of them ran. The one with the highest source-validation accuracy, averaged over the four
# held-out sets, becomes a preset and is run on PACS. No held-out score has a say.
title: "Four digit domains: candidates beyond the papers"
settings: {dataset: digit5, dataset.domains: [[mnist, mnist_m, svhn, usps]], recipe: conststyle_digit5_released}
runs:
  - {method: conststyle, method.average: barycentre}
  - {method: [csu+conststyle, mixstyle+conststyle]}
  - {method: conststyle, train.average: ema, train.ema_decay: 0.99}
  # The records also hold train.average=swad_epochs: an earlier SWAD, of whole epochs, that can no longer be trained.
  - {method: csu+conststyle, method.conststyle.average: barycentre, train.average: ema, train.ema_decay: 0.99}
tables:
  - {published: false, metric: val_accuracy}
  - {published: false}
