title: "CSU: t-SNE of a trained model's features"
runs:
  - {dataset: pacs, recipe: csu_pacs, method: csu}
analysis: tsne
