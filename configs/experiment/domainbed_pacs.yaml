title: "DomainBed's table: PACS, with its random search"
settings: {dataset: pacs, recipe: domainbed}
runs:
  - method: [erm, irm, groupdro, domain_mixup, mldg, coral, mmd, dann, cdann, vrex, mixstyle, dsu, csu, conststyle]
seeds: [0, 1, 2]
draws: 20
tables:
  - {rule: training_domain, error: domainbed}
  - {rule: test_domain, error: domainbed}
published: [domainbed-pacs]
