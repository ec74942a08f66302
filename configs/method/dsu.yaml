name: dsu
display_name: DSU
_target_: dgbench.methods.dsu.DSUMethod
revision: 1

positions: null
p: null

options:
  positions: {type: positions, default: [0, 1, 2, 3, 4, 5]}
  p: {type: probability, default: 0.5}
