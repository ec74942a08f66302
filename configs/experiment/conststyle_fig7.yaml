title: "ConstStyle, Figure 7: the styles of seen and unseen domains"
settings: {eval.oracle: true}    # so that it shares runs with the paper's tables
runs:
  - dataset: pacs
    method: [erm, conststyle]
analysis: seen_and_unseen_styles
