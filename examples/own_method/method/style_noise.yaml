name: style_noise
display_name: StyleNoise
_target_: style_noise.StyleNoise
positions: [1, 2]
strength: 0.2
