title: "CSU, Figure 4: one class across each dataset's domains"
trains: false
runs:
  - dataset: [pacs, office_home, camelyon17]
    method: erm
    backbone.weights: none
analysis: domain_examples
