name: sam
display_name: SAM
_target_: dgbench.methods.sam.SAM
revision: 1

rho: null  # how far it climbs

options:
  rho: {type: non_negative, default: 0.05, search: {choice: [0.01, 0.02, 0.05, 0.1]}}
