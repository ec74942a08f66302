name: groupdro
display_name: GroupDRO
_target_: dgbench.methods.groupdro.GroupDRO
revision: 1

eta: null  # the step size of the domains' weights

options:
  eta: {type: non_negative, default: 0.01, search: {name: groupdro_eta, log10: [-3, -1]}}
