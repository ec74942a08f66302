# DomainBed's steps and strengths.
name: strong
flip: 0.5
min_area: 0.7
brightness: 0.3
contrast: 0.3
saturation: 0.3
hue: 0.3
grey: 0.1
