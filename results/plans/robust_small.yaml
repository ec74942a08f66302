title: "PACS: the robust recipes beside ERM, from three sources and from one"
# For budget=laptop.
seeds: [0, 1, 2]
settings: {dataset: pacs}
runs:
  - {recipe: [robust, robust_distilled], holdout: [1, 3]}
  - recipe: robust    # its optimiser, with none of its ingredients
    holdout: [1, 3]
    method: erm
    augment: flip_zoom
    train.average: none
    train.schedule: cosine
    train.probe_first: false
    train.label_smoothing: 0
tables:
  - {published: false, where: {holdout: [1]}}
  - {published: false, rows: [sources, method], where: {holdout: [3]}}
