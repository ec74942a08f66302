name: sam
_target_: sam.SAM
rho: 0.05
