name: sagnet
display_name: SagNet
_target_: dgbench.methods.sagnet.SagNet
revision: 1

position: null  # where the two branches part
weight: null    # of the adversarial loss
dropout: null   # before both heads

options:
  position: {type: position, default: 3}
  weight: {type: non_negative, default: 0.1}
  dropout: {type: probability, default: 0.5}
