import copy
import pickle

import pytest
import timm
import torch
from safetensors.torch import load, save
from torch import nn

from dgbench.style import CSU, DSU, ConstStyle, attach, channels_at, suspended
from dgbench.style.operator import statistics

TIMM_SETTINGS = {
    "resnet10t": {"channels": (8, 16, 16, 24)},
    "convnext_tiny": {"depths": (2, 1, 1, 1), "dims": (8, 16, 24, 32)},
    "swin_tiny_patch4_window7_224": {"img_size": 32, "embed_dim": 6, "depths": (1, 1), "num_heads": (1, 2)},
    "vit_tiny_patch16_224": {"img_size": 32, "patch_size": 8, "embed_dim": 12, "depth": 2, "reg_tokens": 2},
}
RESNET, CONVNEXT, SWIN, VIT = TIMM_SETTINGS


def small(name):
    return timm.create_model(name, num_classes=3, **TIMM_SETTINGS[name])


def sequential():
    block = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
    return nn.Sequential(block, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 3))


def flattening(channels):
    """A layer that, in evaluation, gives every channel the mean 3 and the deviation 2."""
    layer = ConstStyle(channels, alpha=0, p=1)
    layer.set_unified(torch.tensor([3.0, 2]).repeat_interleave(channels), torch.eye(2 * channels))
    return layer


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def images():
    return torch.randn(4, 3, 32, 32)


@pytest.fixture(params=["timm", "sequential"])
def model_position_channels(request):
    return (small(RESNET), "layer1", 8) if request.param == "timm" else (sequential(), "0", 4)


@pytest.mark.parametrize(
    ("name", "position", "channel_axis"),
    [
        (RESNET, "conv1", 1),
        (RESNET, "maxpool", 1),
        (RESNET, "layer1", 1),  # 8×8×8: the shape cannot tell
        (RESNET, "layer2.0.act1", 1),
        (CONVNEXT, "stem", 1),  # 8×8×8, as is all of stage 0
        (CONVNEXT, "stages.0", 1),
        (CONVNEXT, "stages.0.blocks.0", 1),
        (CONVNEXT, "stages.0.blocks.0.conv_dw", 1),
        (CONVNEXT, "stages.0.blocks.0.norm", 3),
        (CONVNEXT, "stages.1.blocks.0.mlp.act", 3),
        (CONVNEXT, "stages.1.blocks.0.mlp", 3),
        (CONVNEXT, "stages.1.blocks.0.drop_path", 1),
        (SWIN, "patch_embed", 3),
        (SWIN, "layers.0", 3),
        (SWIN, "layers.1.downsample", 3),
        (SWIN, "layers.1.blocks.0.mlp", 2),
        (VIT, "patch_embed", 2),
        (VIT, "pos_drop", 2),
        (VIT, "blocks.0", 2),
        (VIT, "blocks", 2),
    ],
)
def test_the_layer_works_along_the_true_channel_axis(images, name, position, channel_axis):
    model = small(name).eval()
    channels = channels_at(model, [position], images)[position]
    attach(model, {position: flattening(channels)})
    outputs = []
    model.get_submodule(position).register_forward_hook(lambda *call: outputs.append(call[2].clone()))
    model(images)
    # For tokens, class and register tokens are part of the mean.
    per_channel = outputs[0].movedim(channel_axis, 1).flatten(2)
    assert per_channel.shape[1] == channels
    torch.testing.assert_close(per_channel.mean(2), torch.full((4, channels), 3.0), atol=1e-3, rtol=0)

    model.train()(images).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize(("layout", "shape"), [("BHWC", (4, 5, 3, 6)), ("BNC", (4, 15, 6))])
def test_other_layouts_get_the_result_of_the_plain_layer(make_layer, layout, shape):
    x = torch.randn(shape)
    model = attach(nn.Sequential(nn.Identity()), {"0": make_layer(6)}, layout=layout)
    torch.manual_seed(1)
    y = model(x)
    torch.manual_seed(1)
    expected = make_layer(6)(x.view(4, 5, 3, 6).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(y, expected.reshape(shape))
    assert y.is_contiguous()


def test_an_undecidable_layout_is_an_error_that_layout_cures(images):
    position = "stages.0.blocks.0.mlp.drop2"  # 8×8×8, between a linear layer and a convolution
    with pytest.raises(ValueError, match=r"Cannot tell which axis.*layout="):
        attach(small(CONVNEXT), {position: DSU()})(images)
    model = attach(small(CONVNEXT), {position: DSU(), "stem": DSU()}, layout={position: "BHWC"})
    assert model(images).shape == (4, 3)


def test_a_concatenation_as_wide_as_its_last_convolution_is_not_taken_for_channels_last():
    doubling = nn.Sequential(nn.Conv2d(3, 8, 1), Apply(lambda x: torch.cat([x, x], dim=1)))
    model = nn.Sequential(doubling, nn.BatchNorm2d(16))
    assert channels_at(model, ["0"], torch.randn(2, 3, 8, 8)) == {"0": 16}


def test_existing_keys_structure_and_evaluation_are_unchanged(model_position_channels, images):
    model, position, channels = model_position_channels
    weights, expected = copy.deepcopy(model.state_dict()), model.eval()(images)
    lengths = [len(module) for module in model.modules() if isinstance(module, nn.Sequential)]
    attach(model, {position: ConstStyle(channels)})
    result = model.load_state_dict(weights, strict=False)
    assert not result.unexpected_keys
    assert {key.split("style_layers.")[1].split(".")[0] for key in result.missing_keys} == {f"after_{position}"}
    assert [len(module) for module in model.modules() if isinstance(module, nn.Sequential)] == lengths
    assert torch.equal(model(images), expected)


def test_layers_run_once_each_in_the_order_attached():
    model = nn.Sequential(nn.Sequential(nn.Identity()))
    attach(model, {"0": Apply(lambda x: x + 1)})
    attach(model, {"0": Apply(lambda x: x * 10)})
    assert model(torch.ones(2, 3, 4, 4)).unique().tolist() == [20]


def test_one_name_in_nested_containers_is_two_positions():
    inner = nn.Sequential(nn.Identity(), Apply(torch.neg))
    model = nn.Sequential(attach(inner, {"0": Apply(lambda x: x + 1)}))
    attach(model, {"0": Apply(lambda x: x + 10)})
    assert model(torch.ones(2, 3, 4, 4)).unique().tolist() == [8]


def test_layers_follow_the_models_mode_device_and_dtype(model_position_channels):
    model, position, channels = model_position_channels
    layer = ConstStyle(channels)
    attach(model.eval().double(), {position: layer})
    assert layer in model.modules()
    assert not any(module.training for module in model.modules())
    assert layer.unified_mean.dtype == torch.float64
    model.train().to("meta", torch.float32)
    assert (layer.training, layer.unified_mean.is_meta, layer.unified_mean.dtype) == (
        True,
        True,
        torch.float32,
    )
    attach(model, {position: (late := CSU())})
    assert late.failures.is_meta


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_uses_its_own_layers(model_position_channels, images, clone):
    model, position, channels = model_position_channels
    expected = attach(model.eval(), {position: flattening(channels)})(images)
    twin = clone(model)
    assert torch.equal(twin(images), expected)
    next(module for module in twin.modules() if isinstance(module, ConstStyle)).alpha = 1
    assert not torch.allclose(twin(images), expected)
    assert torch.equal(model(images), expected)


def test_safetensors_restores_the_same_logits(model_position_channels, images):
    model, position, channels = model_position_channels
    fresh = attach(copy.deepcopy(model), {position: ConstStyle(channels, alpha=0)})
    attach(model, {position: flattening(channels)})
    fresh.load_state_dict(load(save(model.state_dict())))
    assert torch.equal(fresh.eval()(images), model.eval()(images))


@pytest.mark.parametrize(
    ("layers", "layout", "message"),
    [
        ({"layer5": DSU()}, None, "no callable module named 'layer5'. Did you mean 'layer.*conv1.*layer4"),
        ({2: DSU()}, None, "no callable module named 2"),
        ({"layer2": DSU}, None, "give a module"),
        ({}, "NHWC", "choose from 'BCHW', 'BHWC', 'BNC'"),
        ({}, {"layer3": "BCHW"}, "position named in layout is 'layer3'"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_model_untouched(layers, layout, message):
    model = small(RESNET)
    before = list(model.modules())
    with pytest.raises(ValueError, match=message):
        attach(model, {"layer1": DSU(), **layers}, layout)
    assert list(model.modules()) == before
    assert not model.layer1._forward_hooks


def test_a_list_of_modules_is_no_position():
    model = nn.ModuleDict({"blocks": nn.ModuleList([nn.Conv2d(3, 3, 1)])})
    with pytest.raises(ValueError, match=r"Valid positions: blocks\.0\."):
        attach(model, {"blocks": DSU()})


def test_a_layout_of_the_wrong_rank_is_named(images):
    with pytest.raises(ValueError, match="which is not BNC"):
        attach(sequential(), {"0": DSU()}, layout="BNC")(images)


def test_channels_at_leaves_the_model_as_it_was(images):
    layer = ConstStyle(8)
    model = attach(small(RESNET), {"layer1": layer})
    model.bn1.eval()
    modes, state = [module.training for module in model.modules()], copy.deepcopy(model.state_dict())
    assert channels_at(model, ["layer4", "layer1"], images[:1]) == {"layer4": 24, "layer1": 8}
    assert [module.training for module in model.modules()] == modes
    torch.testing.assert_close(model.state_dict(), state, atol=0, rtol=0)
    assert (len(layer.store), layer.enabled, len(model.layer4._forward_hooks)) == (0, True, 0)


def test_channels_at_refuses_what_cannot_take_a_layer(images):
    model = small(RESNET)
    model.unused = nn.ReLU()
    with pytest.raises(ValueError, match="never called 'unused'"):
        channels_at(model, ["unused"], images)
    with pytest.raises(ValueError, match=r"'fc' \(shape \(4, 3\)\) is not a feature map"):
        channels_at(model, ["fc"], images)
    assert model.training

    relu = nn.ReLU()
    with pytest.raises(ValueError, match="more than once, with 4 and 5 channels"):
        channels_at(nn.Sequential(nn.Conv2d(3, 4, 1), relu, nn.Conv2d(4, 5, 1), relu), ["1"], images)
    with pytest.raises(ValueError, match="windowed attention"):
        channels_at(small(SWIN), ["layers.0.blocks.0.attn"], images)


def test_suspended_layers_neither_restyle_nor_collect(images):
    layer = flattening(3)
    model = attach(nn.Sequential(nn.Identity()), {"0": layer})
    with suspended(model):
        with suspended(model):
            assert model(images) is images
        assert model(images) is images
        assert model.eval()(images) is images
    assert len(layer.store) == 0
    with pytest.raises(KeyError), suspended(model):
        raise KeyError
    torch.testing.assert_close(statistics(model(images))[0], torch.full((4, 3), 3.0))
