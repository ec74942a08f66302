"""Averages the weights of finished runs into a new run."""
