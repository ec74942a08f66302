name: jigen
display_name: JiGen
_target_: dgbench.methods.jigen.JiGen
revision: 1

permutations: null       # tile orders, besides the identity
intact: null             # the probability that an image draws no order
grey: null               # the probability that a tile loses its colour
weight: null             # of the order's cross-entropy
classify_shuffled: null  # whether shuffled images also train the classifier

options:
  permutations: {type: count, default: 30}
  intact: {type: probability, default: 0.9}
  grey: {type: probability, default: 0.1}
  weight: {type: non_negative, default: 0.7}
  classify_shuffled: {type: flag, default: true}
