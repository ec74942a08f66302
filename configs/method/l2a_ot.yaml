name: l2a_ot
display_name: L2A-OT
_target_: dgbench.methods.l2a_ot.L2AOT
revision: 1

warmup: null        # the share of the epochs that trains the two judges; at least one
cycle_weight: null
generator_lr: null
width: null         # of the generator's first layer
blocks: null        # the generator's residual blocks

options:
  warmup: {type: probability, default: 0.2}
  cycle_weight: {type: non_negative, default: 2.0}
  generator_lr: {type: positive, default: 0.0001}
  width: {type: count, default: 64}
  blocks: {type: whole, default: 6}
