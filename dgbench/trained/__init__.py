"""Putting a finished run to use: loading, predicting, evaluating and exporting."""
