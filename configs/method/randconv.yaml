name: randconv
display_name: RandConv
_target_: dgbench.methods.randconv.RandConv
revision: 1

form: null         # mix blends the filtered image with the original; image filters half of the batches
consistency: null  # the weight of the three views' disagreement; its authors use 5 with form=image

options:
  form: {choices: [mix, image], default: mix}
  consistency: {type: non_negative, default: 10.0}
