title: "ConstStyle, Table 8: where the unified style comes from"
settings: {eval.oracle: true}
runs:
  - dataset: [pacs, digit5]
    method: conststyle
    method.variant: [pretrained_features, domain_label, gmm]
tables:
  - {rows: method.variant, columns: dataset}
  - {rule: all, rows: method.variant, columns: rule, published_as: column, baseline: null}
published: [conststyle-table8-variants]
