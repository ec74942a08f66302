"""From a backbone's settings to the network."""

from pathlib import Path

from torch import nn

from dgbench.common.plugins import locate
from dgbench.common.settings import BackboneSettings
from dgbench.models.lora import add_lora
from dgbench.models.network import Network
from dgbench.models.probe import Probe
from dgbench.models.state import set_of_weights


def build_network(
    settings: BackboneSettings, weights: Path | None, image_size: tuple[int, int], classes: int, lora_rank: int = 0
) -> Network:
    with set_of_weights(weights, settings.weights_prefix) as file:
        backbone = locate(settings.import_path)(settings.name, image_size, file, **settings.options)
    if settings.unstrided_last_stage and backbone.positions:
        for module in backbone.module.get_submodule(backbone.positions[max(backbone.positions)]).modules():
            if isinstance(module, nn.Conv2d):
                module.stride = (1, 1)
    if settings.head == "probe":
        return Probe(settings.name, backbone, image_size, classes)
    network = Network(settings.name, backbone, image_size, classes, settings.head)
    if lora_rank:
        add_lora(network, lora_rank)
    return network
