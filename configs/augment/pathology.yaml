# Tissue has no up or down, and stains vary between laboratories. It comes from neither paper.
name: pathology
flip: 0.5
quarter_turn: 1.0
brightness: 0.25
contrast: 0.25
saturation: 0.25
hue: 0.05
