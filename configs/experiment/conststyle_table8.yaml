title: "ConstStyle, Table 8: where the unified style comes from"
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.variant: [pretrained_features, domain_label, gmm]
tables:
  - {rows: method.variant, columns: dataset}
published: [conststyle-table8-variants]
