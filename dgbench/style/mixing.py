"""The draws that MixStyle and EFDMix share: a partner for each image, and the weight of its own style."""

import numpy as np
from torch import Tensor

from dgbench.style import checks
from dgbench.style.base import Draws, StyleLayer


class MixingLayer(StyleLayer):
    """Draws `lam` ~ Beta(alpha, alpha) and a partner `perm` for each image.

    With `mix="random"` the partners are a shuffle of the batch. With `mix="crossdomain"` the batch must be
    two halves from different domains, and each half takes its partners from the other.
    """

    def __init__(self, p: float = 0.5, alpha: float = 0.1, mix: str = "random") -> None:
        super().__init__(p)
        self.alpha = checks.positive("alpha", alpha)
        self.mix = checks.choice("mix", mix, ("random", "crossdomain"))

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        return {"lam": (batch,), "perm": (batch,)}

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        batch = x.shape[0]
        perm = rng.permutation(batch) if self.mix == "random" else _across_halves(batch, rng)
        return {"lam": rng.beta(self.alpha, self.alpha, batch), "perm": perm}

    def extra_repr(self) -> str:
        return f"p={self.p}, alpha={self.alpha}, mix={self.mix!r}"


def _across_halves(batch: int, rng: np.random.Generator) -> np.ndarray:
    # The middle image of an odd batch belongs to neither half, and stays its own partner.
    half = batch // 2
    perm = np.arange(batch)
    perm[:half] = batch - half + rng.permutation(half)
    perm[batch - half :] = rng.permutation(half)
    return perm
