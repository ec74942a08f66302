title: A paper's tables for StyleNoise, on two generated datasets
seeds: [0, 1, 2]
runs:
  - dataset: [lighting, demo]
    method: [erm, dsu, conststyle, style_noise]
  - dataset: lighting    # for the ablation
    method: [mixup, style_noise+mixup]
  - dataset: lighting    # from one source, with the other three held out
    method: [erm, style_noise]
    holdout: 3
tables:
  - &main {columns: dataset, worst: true, where: {holdout: [1], method: [erm, dsu, conststyle, style_noise]}}
  - {<<: *main, columns: [dataset, target], worst: false}
  - ablation: true
    where: {dataset: [lighting], holdout: [1], method: [erm, mixup, style_noise, style_noise+mixup]}
  - metric: [accuracy, parameters, training_seconds, inference_ms, memory_mb]
    baseline: null
    where: {dataset: [lighting], holdout: [1], method: [erm, dsu, conststyle, style_noise]}
  - {rows: [sources, method], where: {holdout: [3]}}
