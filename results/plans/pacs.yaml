title: PACS, each domain held out in turn
seeds: [0, 1, 2]
runs:
  - dataset: pacs
    method: [erm, mixstyle, dsu, csu, conststyle]
tables:
  - {published: false, plot: bars}
  - {published: false, rule: all}
