"""MixStyle: "Domain Generalization with MixStyle", ICLR 2021."""

from collections.abc import Sequence
from typing import Literal

from dgbench.methods.base import Context, Method
from dgbench.methods.styled import insert_layers
from dgbench.style import MixStyle
from dgbench.style.mixing import MixingLayer


class MixStyleMethod(Method):
    layer: type[MixingLayer] = MixStyle

    compiles = True
    compares_images = True

    def __init__(
        self,
        context: Context,
        positions: Sequence[int | str],
        p: float,
        alpha: float,
        mix: Literal["random", "crossdomain"],
    ) -> None:
        super().__init__(context)
        insert_layers(self.network, positions, lambda _: self.layer(p=p, alpha=alpha, mix=mix))
        if mix == "crossdomain":
            self.domains_per_batch = 2
