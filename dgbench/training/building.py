"""From settings to a method with its initial weights: for training, for scoring, and for loading."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torch import nn

from dgbench.common.devices import memory_format
from dgbench.common.plugins import locate
from dgbench.common.settings import Settings
from dgbench.methods import Context, Method
from dgbench.methods.combination import build_method
from dgbench.models.clip import Teacher, as_unit_vectors
from dgbench.models.lora import add_lora
from dgbench.models.network import Backbone, Network, Probe, ProbeOnFeatures
from dgbench.models.state import set_of_weights
from dgbench.tasks.base import task_of
from dgbench.training.cpu import choose_convolutions
from dgbench.training.device import Runtime

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Blueprint:
    """All that a method is built from, beside the run's length. None of it comes from the held-out domains."""

    settings: Settings
    classes: Sequence[str]
    sources: Sequence[str]
    #: The backbone's initial weights.
    weights: Path | None = None
    class_weights: Sequence[float] | None = None
    #: If given, the network takes features of this width in place of images.
    feature_width: int | None = None

    def method(self, epochs: int, steps: int, *, training: bool) -> Method:
        """On the CPU. Only one for scoring is given the test-time options."""
        settings = self.settings
        context = Context(
            task=task_of(settings.task),
            classes=len(self.classes),
            domains=len(self.sources),
            epochs=epochs,
            steps=steps,
            class_names=tuple(self.classes),
            domain_names=tuple(self.sources),
            new_network=self.network,
            class_weights=self.class_weights,
            label_smoothing=settings.train.label_smoothing,
            triplet=settings.train.triplet,
            mean=settings.backbone.mean,
            std=settings.backbone.std,
            lr=settings.train.lr,
            weight_decay=settings.train.weight_decay,
        )
        return build_method(settings.method, context, training=training, teacher=teacher_of(settings))

    def network(self, outputs: int) -> Network:
        settings = self.settings
        name, size, train = settings.backbone.name, settings.dataset.size, settings.train
        if self.feature_width:
            network: Network = ProbeOnFeatures(name, size, outputs, self.feature_width)
        elif settings.is_probe:
            network = Probe(name, self.backbone(), size, outputs)
        else:
            network = task_of(settings.task).network(name, self.backbone(), size, outputs, settings.backbone.head)
        if train.lora_rank:
            add_lora(network, train.lora_rank)
        if train.backbone_lr_scale == 0:
            network.freeze_backbone()
        elif train.freeze_bn:
            network.freeze_batch_norm()
        network.dropout = train.dropout
        return network

    def backbone(self) -> Backbone:
        own, size = self.settings.backbone, self.settings.dataset.size
        with set_of_weights(self.weights, own.weights_prefix) as file:
            backbone: Backbone = locate(own.import_path)(own.name, size, file, **own.options)
        if own.projected:
            backbone.module.register_forward_hook(as_unit_vectors)
        if own.unstrided_last_stage and backbone.positions:
            for module in backbone.module.get_submodule(backbone.positions[max(backbone.positions)]).modules():
                if isinstance(module, nn.Conv2d):
                    module.stride = (1, 1)
        return backbone


def teacher_of(settings: Settings) -> Teacher | None:
    train = settings.train
    return None if train.teacher == "none" else Teacher(train.teacher, train.prompts, settings.cache_dir)


def placed(module: Module, runtime: Runtime, cache_dir: Path | None = None) -> Module:
    """On the runtime's device. With `cache_dir`, also with the convolutions that are fastest there."""
    if cache_dir and runtime.device.type == "cpu":
        choose_convolutions(module, runtime.speed.winograd, cache_dir)
    return module.to(runtime.device, memory_format=memory_format(runtime.device))  # type: ignore[call-overload]
