# Both papers' augmentation for PACS and Office-Home: mirror, then enlarge by 1/8 and crop back.
name: flip_zoom
flip: 0.5
zoom_crop: 0.5
