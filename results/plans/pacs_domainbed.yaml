title: DomainBed's algorithms on PACS, under its protocol cut down to a laptop
settings:
  {dataset: pacs, recipe: domainbed, backbone: resnet18, dataset.image_size: 64, train.steps: 151, precision: bf16}
runs:
  - method: [erm, mmd, dann, cdann, domain_mixup, mldg, fish, sd, miro, fourier_mix, randconv, sam]
  # The methods' own schedules, cut as the steps are.
  - {method: [irm, vrex], method.anneal: 15}
  - {method: eqrm, method.burn_in: 75}
  - {method: erm, train.average: swad, train.eval_every: 15, train.val_augmented: false}
  # Added after these three ended far below ERM, to tell a fault from a penalty that is too strong for so few steps.
  - {method: randconv, method.consistency: 0}
  - {method: irm, method.anneal: 15, method.weight: 1}
  - {method: sam, method.rho: 0.01}
tables:
  - {published: false, baseline: null, where: {train.average: [none]}}
  - {published: false, baseline: null, where: {method: [erm]}}
