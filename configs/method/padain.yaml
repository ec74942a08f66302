name: padain
display_name: pAdaIN
_target_: dgbench.methods.padain.PAdaINMethod
revision: 1

positions: null  # `convolutions` is after every one but those of shortcuts
p: null

options:
  positions: {type: positions, default: [convolutions]}
  p: {type: probability, default: 0.01}
