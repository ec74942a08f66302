title: Four digit domains, every method
settings: {dataset: digit5, dataset.domains: [[mnist, mnist_m, svhn, usps]], recipe: conststyle_digit5_released}
runs:
  - method: [erm, mixstyle, dsu, csu, conststyle, efdmix, padain, mixup, manifold_mixup, cutmix, crossgrad, rsc, jigen,
             sagnet, ridg, l2a_ot, random_erase, dropblock, coral, groupdro]
tables:
  - {published: false}
