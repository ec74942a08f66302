"""The right layers at the right places. tests/style checks the layers themselves."""

import pytest
import torch

from dgbench.style import StyleLayer, textbook
from tests.support.methods import batch_of, build, narrow_resnet18

SIZE = (64, 64)
BRANCH_CONVOLUTIONS = [(stage, block, conv) for stage in (2, 3, 4, 5) for block in (0, 1) for conv in (1, 2)]


def by_hand(network, x, layers):
    """ResNet-18, with each of `layers` at its position, or at its (stage's position, block, convolution)."""

    def at(place, x):
        return layers[place](x) if place in layers else x

    resnet = network.backbone
    x = at(1, resnet.maxpool(resnet.bn1(at(0, resnet.conv1(x))).relu()))
    for position, stage in enumerate([resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4], start=2):
        for index, block in enumerate(stage):
            branch = block.bn1(at((position, index, 1), block.conv1(x))).relu()
            branch = block.bn2(at((position, index, 2), block.conv2(branch)))
            x = (branch + (block.downsample(x) if block.downsample else x)).relu()
        x = at(position, x)
    return network.head(x.mean((2, 3)))


def with_and_without_layers(name, **options):
    """Under one seed both get the same weights. In float64, since a chain of restylings amplifies rounding."""
    method, plain = build(name, narrow_resnet18, SIZE, options), build("erm", narrow_resnet18, SIZE).network
    return method.double(), plain.double()


@pytest.mark.parametrize(
    ("name", "options", "places", "layer"),
    [
        ("mixstyle", {}, [2, 3, 4], textbook.MixStyle(p=1, alpha=0.1)),
        ("mixstyle", {"mix": "crossdomain"}, [2, 3, 4], textbook.MixStyle(p=1, alpha=0.1, mix="crossdomain")),
        ("efdmix", {}, [2, 3, 4], textbook.EFDMix(p=1, alpha=0.1)),
        ("efdmix", {"alpha": 2.0, "positions": [2, 3]}, [2, 3], textbook.EFDMix(p=1, alpha=2)),
        ("dsu", {}, range(6), textbook.DSU(p=1)),
        ("csu", {}, range(6), textbook.CSU(p=1, alpha=0.1)),
        ("csu", {"alpha": 0.4, "positions": [1]}, [1], textbook.CSU(p=1, alpha=0.4)),
        ("padain", {}, [0, *BRANCH_CONVOLUTIONS], textbook.PAdaIN(p=1)),
        ("padain", {"positions": list(range(6))}, range(6), textbook.PAdaIN(p=1)),
    ],
)
@torch.no_grad()
def test_training_restyles_at_the_published_places_and_evaluation_does_not(name, options, places, layer):
    method, plain = with_and_without_layers(name, p=1.0, **options)
    images = batch_of(size=SIZE).images.double()
    torch.testing.assert_close(method.eval()(images), by_hand(plain.eval(), images, {}))
    torch.manual_seed(1)
    expected = by_hand(plain.train(), images, dict.fromkeys(places, layer))
    torch.manual_seed(1)
    torch.testing.assert_close(method.train()(images), expected, rtol=0, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "count", "settings"),
    [
        ("mixstyle", 3, {"p": 0.5}),
        ("efdmix", 3, {"p": 0.5}),
        ("dsu", 6, {"p": 0.5}),
        ("csu", 6, {"p": 0.5}),
        ("padain", 17, {"p": 0.01}),
        ("conststyle", 3, {"p": 0.5, "clusters": 4, "strength": 1, "grouping": "mixture", "average": "mean"}),
    ],
)
def test_the_layers_have_the_published_defaults(name, count, settings):
    layers = [each for each in build(name, narrow_resnet18, SIZE).modules() if isinstance(each, StyleLayer)]
    assert [{key: getattr(layer, key) for key in settings} for layer in layers] == [settings] * count


@pytest.mark.parametrize(("mix", "domains"), [("random", None), ("crossdomain", 2)])
def test_only_crossdomain_mixing_asks_for_batches_of_two_domains(mix, domains):
    assert build("mixstyle", options={"mix": mix}).domains_per_batch == domains


@torch.no_grad()
def test_conststyle_evaluates_halfway_to_the_mean_style_of_its_plain_first_epoch():
    # The mean of a single cluster is the mean of the styles, with no fitting to repeat here.
    method, plain = with_and_without_layers("conststyle", clusters=1, p=1.0)
    images, unseen = (batch_of(size=SIZE).images.double() for _ in range(2))
    unified = []

    def style(x):
        return x.mean((2, 3), keepdim=True), (x.var((2, 3), keepdim=True) + 1e-6).sqrt()

    def collect(x):
        unified.append([each.mean(0) for each in style(x)])
        return x

    def align(x):
        (mean, std), (unified_mean, unified_std) = style(x), unified.pop(0)
        return (x - mean) / std * (std + unified_std) / 2 + (mean + unified_mean) / 2

    method.begin_epoch(0)
    torch.testing.assert_close(method(images), by_hand(plain, images, dict.fromkeys([1, 2, 3], collect)))
    method.end_epoch(0)
    expected = by_hand(plain.eval(), unseen, dict.fromkeys([1, 2, 3], align))
    torch.testing.assert_close(method.eval()(unseen), expected, rtol=0, atol=1e-5)


def test_conststyle_fits_after_its_first_epoch_and_every_twenty_fifth():
    assert list(build("conststyle", epochs=60).fit_after) == [0, 25, 50]


def test_conststyle_is_scored_with_half_of_each_images_own_style():
    assert [layer.alpha for layer in build("conststyle", training=False).layers] == [0.5] * 3


@pytest.mark.parametrize("method", ["dsu", "conststyle"])
def test_a_style_method_with_only_maps_of_one_pixel_is_refused(dgbench, small, method):
    keys = [f"method={method}", "backbone=resnet18", "backbone.weights=none", "method.positions=[5]"]
    assert "shrunk to one pixel" in dgbench.refused("train", *small, *keys)
