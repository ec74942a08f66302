name: random_erase
display_name: Random Erasing
_target_: dgbench.methods.random_erase.RandomErase
revision: 1

p: null  # per image

options:
  p: {type: probability, default: 0.5}
