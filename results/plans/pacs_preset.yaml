title: "PACS: the preset chosen on the digits, against plain ConstStyle"
seeds: [0, 1, 2]
settings: {dataset: pacs}
runs:
  - {method: conststyle}
  - {preset: barycentre}
tables:
  - {published: false, baseline: conststyle}
