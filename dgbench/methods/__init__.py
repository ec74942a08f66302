"""What a training step computes: one file per method."""

from dgbench.methods.base import Batch, Context, Method, Optimisers

__all__ = ["Batch", "Context", "Method", "Optimisers"]
