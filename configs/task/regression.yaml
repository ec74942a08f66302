name: regression
_target_: dgbench.tasks.regression.Regression

metrics: [mae, rmse]
shown: [mae]
errors: [mae, rmse]        # in the label's unit, and lower is better
unitless: [pearson_r]
picks: {augment: none}     # a zoom would falsify a size, a mirror an angle, and other light a brightness
