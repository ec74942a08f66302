"""DSU: "Uncertainty Modeling for Out-of-Distribution Generalization", ICLR 2022."""

from collections.abc import Sequence

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import DSU


class DSUMethod(Method):
    compiles = True
    compares_images = True

    def __init__(self, context: Context, positions: Sequence[int | str], p: float) -> None:
        super().__init__(context)
        insert_layers(self.network, positions, lambda _: DSU(p=p))
