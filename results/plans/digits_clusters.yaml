title: "Four digit domains: ConstStyle's number of clusters, as in its Table 9"
settings: {dataset: digit5, dataset.domains: [[mnist, mnist_m, svhn, usps]], recipe: conststyle_digit5_released}
runs:
  - method: conststyle
    method.clusters: [1, 2, 3, 4, 5]
tables:
  - {published: false, rows: target, columns: method.clusters, plot: lines}
