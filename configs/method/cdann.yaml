name: cdann
display_name: CDANN
_target_: dgbench.methods.cdann.CDANN
revision: 1

lr: null                   # the network's; by default train.lr
discriminator_lr: null     # likewise
weight_decay: null         # the network's; by default train.weight_decay
weight: null               # of the discriminator's loss in the network's
discriminator_decay: null  # by default train.weight_decay
discriminator_steps: null  # for each of the network's
gradient_penalty: null     # on the discriminator's slope in the features
beta1: null                # Adam's, on both sides
width: null                # of the discriminator
depth: null                # its linear layers
dropout: null              # within it

options:
  lr: {type: positive, default: null, search: {name: lr_g, log10: [-5, -3.5]}}
  discriminator_lr: {type: positive, default: null, search: {name: lr_d, log10: [-5, -3.5]}}
  weight_decay: {type: non_negative, default: null, search: {name: weight_decay_g, log10: [-6, -2]}}
  weight: {type: non_negative, default: 1.0, search: {name: lambda, log10: [-2, 2]}}
  discriminator_decay: {type: non_negative, default: null, search: {name: weight_decay_d, log10: [-6, -2]}}
  discriminator_steps: {type: count, default: 1, search: {name: d_steps_per_g_step, log2: [0, 3]}}
  gradient_penalty: {type: non_negative, default: 0.0, search: {name: grad_penalty, log10: [-2, 1]}}
  beta1: {type: probability, default: 0.5, search: {choice: [0.0, 0.5]}}
  width: {type: count, default: 256, search: {name: mlp_width, log2: [6, 10]}}
  depth: {type: count, default: 3, search: {name: mlp_depth, choice: [3, 4, 5]}}
  dropout: {type: probability, default: 0.0, search: {name: mlp_dropout, choice: [0.0, 0.1, 0.5]}}
