"""Figures that need images or weights: those of the papers, and those of `dgbench analyze`."""
