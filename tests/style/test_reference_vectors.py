from pathlib import Path

import numpy as np
import pytest
import torch

from dgbench import style
from dgbench.style import textbook

VECTORS = Path(__file__).parents[1] / "fixtures" / "reference-vectors"
CLASSES = {"mixstyle": "MixStyle", "efdmix": "EFDMix", "padain": "PAdaIN", "dsu": "DSU", "csu": "CSU"}


@pytest.mark.parametrize("source", [style, textbook], ids=["tuned", "textbook"])
@pytest.mark.parametrize("size", ["b4c10h3w2", "b8c4h3w3"])
@pytest.mark.parametrize("name", [*CLASSES, "conststyle_train", "conststyle_eval"])
def test_output_and_gradient_match_the_released_layers(name, size, source):
    arrays = dict(np.load(VECTORS / f"{name}-{size}.npz"))
    x, y, grad_y, grad_x = (torch.tensor(arrays.pop(key)) for key in ("x", "y", "grad_y", "grad_x"))
    batch, channels = x.shape[:2]
    layer = getattr(source, CLASSES[name])() if name in CLASSES else source.ConstStyle(channels).double()
    draws = arrays
    if name == "conststyle_eval":
        layer.eval().set_unified(arrays["unified_mean"], np.eye(2 * channels))
        layer.alpha, draws = float(arrays["alpha"]), None

    output = layer(x.requires_grad_(), draws=draws)
    output.backward(grad_y)

    tolerance = 1e-4 if name == "csu" and batch <= channels else 1e-8
    assert (output - y).abs().max() <= tolerance * y.abs().max()
    assert (x.grad - grad_x).abs().max() <= tolerance * grad_x.abs().max()
