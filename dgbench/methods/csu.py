"""CSU: "Domain Generalization with Correlated Style Uncertainty", WACV 2024."""

from collections.abc import Sequence

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import CSU


class CSUMethod(Method):
    compiles = True
    compares_images = True

    def __init__(self, context: Context, positions: Sequence[int | str], p: float, alpha: float) -> None:
        super().__init__(context)
        self.layers = insert_layers(self.network, positions, lambda _: CSU(p=p, alpha=alpha))

    def diagnostics(self) -> dict[str, float]:
        return {"failed_eigendecompositions": sum(int(layer.failures) for layer in self.layers)}
