"""Putting a finished run to use: load, predict, evaluate and export."""
