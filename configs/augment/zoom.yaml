# flip_zoom without the mirror, which would turn a left hand into a right one.
name: zoom
zoom_crop: 0.5
