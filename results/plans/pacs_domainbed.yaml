title: DomainBed's algorithms on PACS, under its protocol cut down to a laptop
settings: {dataset: pacs, recipe: domainbed, backbone: resnet18, dataset.image_size: 64, precision: bf16}
runs:
  - method: [erm, irm, vrex, mmd, dann, cdann, domain_mixup, mldg, fish, sd, eqrm, miro, fourier_mix, randconv, sam]
  - {method: erm, train.average: swad_dense, train.eval_every: 20, train.val_augmented: false}
tables:
  - {published: false}
