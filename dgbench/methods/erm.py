"""Empirical risk minimisation: the baseline of every table."""

from dgbench.methods.base import Method


class ERM(Method):
    """Mean cross-entropy on the pooled source domains."""

    runs_on_features = True
    compiles = True
