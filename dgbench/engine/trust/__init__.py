"""When to believe a model: calibrated confidence, and the distance from what it was trained on."""
