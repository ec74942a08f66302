"""The checks that every method passes. `dgbench.check` runs them."""
