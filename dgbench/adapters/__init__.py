"""Test-time adaptation: a trained method adjusts itself to unlabelled images while it labels them."""

from dgbench.adapters.base import Adapter

__all__ = ["Adapter"]
