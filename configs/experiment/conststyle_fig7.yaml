title: "ConstStyle, Figure 7: the styles of seen and unseen domains"
runs:
  - dataset: pacs
    method: [erm, conststyle]
analysis: seen_and_unseen_styles
