title: "PACS: the robust recipe without each of its ingredients"
# For budget=laptop.
settings: {dataset: pacs, recipe: robust}
runs:
  - method: [csu+conststyle, csu, conststyle, erm]
  - augment.trivial: 0
  - {train.average: none, train.schedule: cosine}
  - train.probe_first: false
  - train.label_smoothing: 0
tables:
  - {published: false, baseline: null, ablation: true}
