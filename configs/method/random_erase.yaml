name: random_erase
_target_: dgbench.methods.random_erase.RandomErase
revision: 1

p: null  # per image

options:
  p: {type: probability, default: 0.5}
