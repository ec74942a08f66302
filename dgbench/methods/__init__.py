"""What a training step computes: one file per method. docs/extending.md shows how to write one."""

from dgbench.methods.base import Batches, Context, Method, Optimisers
from dgbench.methods.batch import Batch
from dgbench.methods.styled import insert_layers
from dgbench.models.network import Network, Outputs

__all__ = ["Batch", "Batches", "Context", "Method", "Network", "Optimisers", "Outputs", "insert_layers"]
