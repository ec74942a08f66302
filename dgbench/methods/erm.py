"""Empirical risk minimisation: the baseline of every table."""

from dgbench.methods.base import Method


class ERM(Method):
    """The mean loss on the pooled source domains."""

    runs_on_features = True
    compiles = True
