title: "CSU: t-SNE of a trained model's features"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - {dataset: pacs, recipe: csu_pacs, method: csu}
analysis: tsne
