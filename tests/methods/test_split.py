import pytest
import torch
from torch import nn

from dgbench.common.errors import UserError
from dgbench.methods import Network, insert_layers
from dgbench.methods.split import Split
from dgbench.models import digit_cnn, osnet, timm_backbone, wide_resnet

BUILDERS = {"digit_cnn": digit_cnn, "wrn16_4": wide_resnet, "osnet": osnet}
SIZE = (32, 32)


def network_of(name):
    torch.manual_seed(0)
    return Network(name, BUILDERS.get(name, timm_backbone).build(name, SIZE, None), SIZE, classes=3).eval()


@pytest.mark.parametrize("name", ["resnet18", "digit_cnn", "wrn16_4", "osnet", "convnext_atto"])
@torch.no_grad()
def test_the_halves_meet_at_the_position_and_make_up_the_whole(name):
    network, images, maps = network_of(name), torch.randn(1, 3, *SIZE), {}
    assert len(network.positions) >= 4
    hooks = [
        network.backbone.get_submodule(module).register_forward_hook(
            lambda module, inputs, output, position=position: maps.update({position: output.clone()})
        )
        for position, module in network.positions.items()
    ]
    whole = network.backbone(images)
    for hook in hooks:
        hook.remove()
    for position in network.positions:
        split = Split(network, position)
        assert torch.equal(split.front(images), maps[position])
        assert torch.equal(split.back(maps[position]), whole)
    assert torch.equal(network.backbone(images), whole)


@pytest.mark.parametrize(
    ("name", "position"),
    [
        ("resnet18", "layer1.0.conv1"),  # the map has the block's shape, so only its values betray the shortcut
        ("resnet18", "layer2.0.bn1"),
        ("wrn16_4", "group1.1.conv1"),
        ("convnext_atto", "stages.0.blocks.0.conv_dw"),
    ],
)
def test_a_position_inside_a_residual_block_is_refused(name, position):
    network = network_of(name)
    with pytest.raises(UserError, match=f"cannot be run in two halves at method.position={position}"):
        Split(network, position)


def test_attached_layers_run_once_and_one_at_the_split_belongs_to_the_front():
    network, images = network_of("digit_cnn"), torch.randn(2, 3, *SIZE)
    insert_layers(network, [1, 2, 3], lambda channels: nn.Conv2d(channels, channels, 1))
    split = Split(network, 2)
    assert torch.equal(split.front(images), network.backbone[:5](images))
    assert torch.equal(split.back(split.front(images)), network.backbone(images))


def test_in_training_each_batchnorm_sees_the_batch_once():
    network = network_of("wrn16_4").train()
    split = Split(network, 3)
    split.back(split.front(torch.randn(2, 3, *SIZE)))
    assert {int(each.num_batches_tracked) for each in network.modules() if isinstance(each, nn.BatchNorm2d)} == {1}
