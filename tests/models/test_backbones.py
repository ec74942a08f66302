import pytest
import timm
import torch

from dgbench.methods.styled import insert_layers
from dgbench.models import digit_cnn, timm_backbone, wide_resnet
from dgbench.models.network import Network
from dgbench.style import DSU


def network(name, side=64):
    return Network(name, timm_backbone.build(name, (side, side), None), (side, side), classes=3)


def test_resnet_positions_are_those_of_the_csu_paper():
    assert network("resnet18").module_names(range(6)) == ["conv1", "maxpool", "layer1", "layer2", "layer3", "layer4"]


@pytest.mark.parametrize("name", ["resnet18d", "convnext_atto", "vit_tiny_patch16_224", "mobilenetv3_small_050"])
def test_every_numbered_position_of_a_timm_model_takes_a_layer(name):
    model, images = network(name), torch.rand(4, 3, 64, 64)
    assert list(model.positions) == [0, 1, 2, 3, 4, 5]
    fired = []
    for place, layer in enumerate(insert_layers(model, range(6), lambda _: DSU(p=1))):
        layer.register_forward_hook(lambda *_, place=place: fired.append(place))
    assert model(images).shape == (4, 3)
    assert fired == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["test_convnext", "test_vit"])
def test_any_timm_name_trains_from_the_command_line(dgbench, small, name):
    dgbench.train(*small, f"backbone={name}", "backbone.weights=none", "train.epochs=2")
    assert dgbench.record()["config"]["backbone"]["name"] == name


def test_a_transformers_weights_are_resized_to_the_image_size(tmp_path):
    source = timm.create_model("test_vit")
    torch.save(source.state_dict(), tmp_path / "w.pth")
    loaded = timm_backbone.build("test_vit", (32, 32), tmp_path / "w.pth").module
    assert loaded.pos_embed.shape[1] == 1 + 2 * 2
    torch.testing.assert_close(loaded.blocks.state_dict(), source.blocks.state_dict())


def test_a_weights_file_loads_unchanged(tmp_path):
    source = timm.create_model("resnet10t")
    torch.save({"state_dict": {f"module.{k}": v for k, v in source.state_dict().items()}}, tmp_path / "w.pth")
    loaded = timm_backbone.build("resnet10t", (32, 32), tmp_path / "w.pth").module.state_dict()
    torch.testing.assert_close(dict(loaded), {k: v for k, v in source.state_dict().items() if not k.startswith("fc.")})


def test_the_papers_small_networks_have_their_published_shapes():
    def count(model):
        return sum(parameter.numel() for parameter in model.parameters())

    digits, wide = (Network("", each.build("", (32, 32), None), (32, 32), 10) for each in (digit_cnn, wide_resnet))
    assert count(digits) == (27 * 64 + 64) + 3 * (576 * 64 + 64) + (256 * 10 + 10)
    groups = [9 * i * o + 3 * 9 * o * o + i * o + 2 * (i + 3 * o) for i, o in [(16, 64), (64, 128), (128, 256)]]
    assert count(wide) == 27 * 16 + sum(groups) + 2 * 256 + (256 * 10 + 10)
    assert wide.backbone[:4](wide.example()).shape == (2, 256, 8, 8)
