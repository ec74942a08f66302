name: angle
_target_: angle.Angle

metrics: [degrees_off]    # those that can select an epoch
shown: [degrees_off]
errors: [degrees_off]     # no percentage, and lower is better
picks: {augment: none}
