title: "Four digit domains: where ConstStyle's unified style comes from, as in its Table 8"
settings: {dataset: digit5, dataset.domains: [[mnist, mnist_m, svhn, usps]], recipe: conststyle_digit5_released}
runs:
  - method: conststyle
    method.variant: [pretrained_features, domain_label, gmm]
tables:
  - {published: false, rows: method.variant}
