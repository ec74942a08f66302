import pytest
import torch
from safetensors.torch import load_file

from dgbench.methods.conststyle import ConstStyleMethod
from dgbench.style import ConstStyle


@pytest.fixture
def fits(monkeypatch):
    """For each fit: the number of epochs begun before it, and the number of vectors that it used."""
    seen, begun = [], []
    fit, begin_epoch = ConstStyle.fit, ConstStyleMethod.begin_epoch
    monkeypatch.setattr(ConstStyle, "fit", lambda self: seen.append((len(begun), fit(self).vectors)))
    monkeypatch.setattr(ConstStyleMethod, "begin_epoch", lambda self, e: (begun.append(e), begin_epoch(self, e)))
    return seen


@pytest.mark.parametrize(
    ("arguments", "after_epochs"),
    [
        ("train.epochs=4 method.interval=1", [1, 2, 3]),
        ("train.epochs=7 method.interval=3", [1, 4]),
        ("train.epochs=6 method.interval=3 method.warmup=2", [2, 5]),
        ("train.epochs=3 method.interval=1 method.variant=domain_label", [1, 2]),
        ("train.epochs=3 method.interval=1 method.variant=pretrained_features", [0]),
    ],
)
def test_fits_follow_the_schedule_and_use_one_epochs_styles(dgbench, small, fits, arguments, after_epochs):
    dgbench.train(*small, "method.positions=1", *arguments.split())
    assert fits == [(epoch, 48) for epoch in after_epochs]


def test_each_variant_trains_differently_and_stores_its_unified_style(dgbench, small):
    variants = [
        "variant=gmm",
        "variant=domain_label",
        "variant=pretrained_features",
        "average=barycentre",
        "strength=0.5",
    ]
    heads = set()
    for place, variant in enumerate(variants):
        dgbench.train(*small, "method.positions=1", f"method.{variant}", f"runs_dir=runs{place}")
        state = load_file(dgbench.file("last.safetensors", f"runs{place}"))
        (mean,) = (tensor for name, tensor in state.items() if name.endswith("unified_mean"))
        assert torch.all(mean[16:] > 0)
        heads.add(state["network.head.weight"].sum().item())
    assert len(heads) == len(variants)
