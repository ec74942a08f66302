title: "PACS: several papers' ingredients in one ResNet-18"
# The recipes were fixed with this plan, before either had been scored on any image of PACS.
# The aims are 87 and 89 on average, in 20 epochs. Every attempt whose held-out score is seen is to be reported.
settings: {dataset: pacs}
runs:
  - recipe: [robust, robust_distilled]
tables:
  - {published: false, baseline: null}
