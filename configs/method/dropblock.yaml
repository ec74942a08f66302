name: dropblock
display_name: DropBlock
_target_: dgbench.methods.dropblock.DropBlockMethod
revision: 1

positions: null
rate: null       # about the share of each map that is dropped
size: null       # the side of a dropped square
ramp: null       # the passes over which the rate rises from 0

options:
  positions: {type: positions, default: [2, 3]}
  rate: {type: probability, default: 0.1}
  size: {type: count, default: 7}
  ramp: {type: count, default: 100}
