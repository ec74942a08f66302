name: erm
display_name: ERM
_target_: dgbench.methods.erm.ERM
revision: 1
