name: erm
_target_: dgbench.methods.erm.ERM
revision: 1
