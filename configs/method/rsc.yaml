name: rsc
display_name: RSC
_target_: dgbench.methods.rsc.RSC
revision: 1

position: null   # where features are muted; `last` is the backbone's last position
share: null      # the share of each batch that is challenged, at first
growth: null     # added to it after every `interval` epochs
interval: null
max_share: null

options:
  position: {type: position, default: last}
  share: {type: probability, default: 0.3}
  growth: {type: probability, default: 0.2}
  interval: {type: count, default: 10}
  max_share: {type: probability, default: 0.9}
