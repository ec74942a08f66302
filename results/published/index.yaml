# What each CSV file holds, and the runs that its values may be set beside.
#   keys     its leading columns, each with the config key that it stands for
#   columns  what the other columns' names stand for
#   fixed    what holds for all its values

papers:
  csu:
    citation: >-
      Zhang, Wang, Jha, Demir and Bagci, "Domain Generalization with Correlated Style Uncertainty", WACV 2024
    recipes: {pacs: csu_pacs, office_home: csu_office_home, camelyon17: csu_camelyon17, reid: csu_reid}
  conststyle:
    citation: >-
      the supplement of "ConstStyle: Robust Domain Generalization with Unified Style Transformation", ICCV 2025
    recipes: {pacs: conststyle_pacs, digit5: conststyle_digit5}
  domainbed:
    citation: >-
      the results of DomainBed (Gulrajani and Lopez-Paz, "In Search of Lost Domain Generalization", ICLR 2021), at its
      commit 7df6f06
    recipes: {pacs: domainbed, vlcs: domainbed, office_home: domainbed, terra_incognita: domainbed, domainnet: domainbed}
    setup: {backbone: resnet50, split: DomainBed's}
    draws: 20

tables:
  csu-table1-pacs:
    paper: csu
    title: CSU, Table 1
    subject: PACS
    fixed: {dataset: pacs, holdout: 1}
    notes:
      - The paper quotes its baselines from other papers.
      - L2A-OT's average is printed as 82.8, but its cells average 83.50.
  csu-table2-office_home:
    paper: csu
    title: CSU, Table 2
    subject: Office-Home
    fixed: {dataset: office_home, holdout: 1}
  csu-table3-camelyon17:
    paper: csu
    title: CSU, Table 3
    subject: Camelyon17
    fixed: {dataset: camelyon17, holdout: 1}
    departure: an inferred recipe
    notes:
      - The paper does not say which hospital each of H1 to H5 is, so only the average can be set beside a run.
  csu-table4-reid:
    paper: csu
    title: CSU, Table 4
    subject: re-identification
    keys: {backbone: backbone, method: method, source: null, target: target}
    columns: metric
    fixed: {dataset: reid}
  csu-stability-pacs:
    paper: csu
    title: CSU, stability
    subject: PACS, deviation over 20 repeats
    keys: {seeds: null, alpha: null}
    columns: null
    notes:
      - The released script for these repeats passes the same seed every time.
  conststyle-table7-digit5-two-unseen:
    paper: conststyle
    title: ConstStyle, Table 7
    subject: Digit5, two domains held out
    fixed: {dataset: digit5, holdout: 2}
    notes:
      - CrossGrad's average is printed as 77.02, but its cells average 79.09.
      - EFDMix's average is printed as 78.88, but its cells average 79.31.
  conststyle-table7-digit5-three-unseen:
    paper: conststyle
    title: ConstStyle, Table 7
    subject: Digit5, three domains held out
    fixed: {dataset: digit5, holdout: 3}
    notes:
      - CrossGrad's average is printed as 70.34, but its cells average 69.74.
  conststyle-table8-variants:
    paper: conststyle
    title: ConstStyle, Table 8
    subject: where the unified style comes from
    keys: {variant: method.variant}
    columns: dataset
    fixed: &average {method: conststyle, holdout: 1, target: average}
  conststyle-table9-clusters:
    paper: conststyle
    title: ConstStyle, Table 9
    subject: the number of clusters
    keys: {clusters: method.clusters}
    columns: dataset
    fixed: *average
  conststyle-table10-batch_size:
    paper: conststyle
    title: ConstStyle, Table 10
    subject: the batch size
    keys: {batch_size: train.batch_size}
    columns: dataset
    fixed: *average
  conststyle-table11-alpha:
    paper: conststyle
    title: ConstStyle, Table 11
    subject: alpha
    keys: {alpha: method.alpha}
    columns: dataset
    fixed: *average
  conststyle-table12-scaling:
    paper: conststyle
    title: ConstStyle, Table 12
    subject: seconds per epoch
    keys: {train_images: null}
    columns: null
    notes:
      - The paper does not name the dataset.
  domainbed-pacs:
    paper: domainbed
    title: DomainBed's table
    subject: PACS, training-domain validation
    fixed: {dataset: pacs, holdout: 1, rule: training_domain}
  domainbed-vlcs:
    paper: domainbed
    title: DomainBed's table
    subject: VLCS, training-domain validation
    fixed: {dataset: vlcs, holdout: 1, rule: training_domain}
  domainbed-office_home:
    paper: domainbed
    title: DomainBed's table
    subject: Office-Home, training-domain validation
    fixed: {dataset: office_home, holdout: 1, rule: training_domain}
  domainbed-terra_incognita:
    paper: domainbed
    title: DomainBed's table
    subject: TerraIncognita, training-domain validation
    fixed: {dataset: terra_incognita, holdout: 1, rule: training_domain}
  domainbed-domainnet:
    paper: domainbed
    title: DomainBed's table
    subject: DomainNet, training-domain validation
    fixed: {dataset: domainnet, holdout: 1, rule: training_domain}
