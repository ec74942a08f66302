"""When to believe a model: calibrated confidence, and whether a user's code still computes what was scored."""
