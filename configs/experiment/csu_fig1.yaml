title: "CSU, Figure 1: the styles that MixStyle, DSU and CSU draw"
trains: false
analysis: style_draws
