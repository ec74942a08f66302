"""Chooses the images that a figure shows, passes them through a method, and notes their styles and features."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.data.image_set import ImageSet, pooled
from dgbench.data.images import Indices, Mask
from dgbench.data.table import class_union
from dgbench.methods import Method
from dgbench.models.network import Network
from dgbench.style import ConstStyle, channels_at
from dgbench.style.attachment import StyleStack
from dgbench.style.layouts import Surroundings, resolve_layout, to_bchw
from dgbench.style.operator import statistics
from dgbench.training.plan import Run
from dgbench.training.scoring import Scorer

#: Below this a class would form no cluster, so whole classes are left out instead.
_FEWEST_PER_CLASS = 4

Position = int | str
Vectors = NDArray[np.floating[Any]]

_USUAL_POSITIONS = (1, 2, 3)


@dataclass(frozen=True)
class Sample:
    images: ImageSet
    classes: list[str]
    #: Per domain.
    held_out: Mask
    per_class: int
    classes_left_out: int
    #: How many of the images the run trains on.
    from_training: int

    @property
    def domains(self) -> list[str]:
        return [domain.name for domain in self.images.members]

    @property
    def description(self) -> str:
        left_out = f"; {self.classes_left_out:,} classes left out at random" if self.classes_left_out else ""
        trained = f"; {self.from_training:,} are training images" if self.from_training else ""
        return f"{len(self.images):,} images, at most {self.per_class} per class and domain{trained}{left_out}."


def sample_images(run: Run, per_class: int = 64, most: int = 5000, names: Sequence[str] | None = None) -> Sample:
    """Of the run's sources and targets, or of the domains named. The run's seed and method have no say.

    A source gives its validation images first and then training images; any other domain its test images.
    """
    names = names or [name for name in run.data.domains if name in run.sources + run.targets]
    domains, decoded = run.domains(names), run.data.decode(names)
    classes = class_union(domains)
    val, train, test = (pooled(domains, decoded, split, classes) for split in ("val", "train", "test"))
    held_out = np.array([name not in run.sources for name in names])
    random = np.random.default_rng(0)
    parts = [val.take(~held_out[val.domains]), train.take(~held_out[train.domains]), test.take(held_out[test.domains])]
    candidates = _joined([part.take(random.permutation(len(part))) for part in parts])

    per_domain = max(1, most // len(names))
    members = [np.flatnonzero(candidates.domains == place) for place in range(len(names))]
    widest = max(len(np.unique(candidates.labels[own])) for own in members)
    per_class = min(per_class, per_domain, max(per_domain // widest, _FEWEST_PER_CLASS))
    # One order for all domains, so that they keep the same classes where not all fit.
    class_order = random.permutation(len(classes))
    chosen: list[Indices] = []
    for own in members:
        labels = candidates.labels[own]
        kept = class_order[np.isin(class_order, labels)][: per_domain // per_class]
        chosen += [own[labels == label][:per_class] for label in kept]
    places = np.concatenate(chosen)
    images = candidates.take(places)
    trains = np.repeat([False, True, False], [len(part) for part in parts])
    left_out = len(np.unique(candidates.labels)) - len(np.unique(images.labels))
    return Sample(images, classes, held_out, per_class, left_out, int(trains[places].sum()))


def _joined(parts: Sequence[ImageSet]) -> ImageSet:
    columns = (np.concatenate([getattr(part, name) for part in parts]) for name in ("domains", "rows", "labels"))
    return ImageSet(parts[0].members, parts[0].pixels, *columns)


@dataclass(frozen=True)
class Styles:
    """At one position, a row [μ; σ] per image."""

    position: Position
    #: What reaches the position's style layers. Alignment at earlier positions has acted on it.
    before: Vectors
    #: What leaves them; None if they change nothing at test time.
    after: Vectors | None = None
    #: The mean of ConstStyle's unified style, if the position has one.
    unified: Vectors | None = None


@dataclass(frozen=True)
class Observed:
    styles: list[Styles]
    #: What the classifier takes, or retrieval compares.
    features: Vectors


def observe(scorer: Scorer, method: Method, images: ImageSet, positions: Sequence[Position] = ()) -> Observed:
    network = method.eval().network
    names = network.module_names(positions, key="positions")
    stacks, aligners = _stacks(network), _aligners(network)
    try:
        example = network.example().to(scorer.runtime.device)
        layouts = {name: layout for name in names if name in stacks and (layout := stacks[name].layout)}
        channels = channels_at(network.backbone, names, example, layouts)
    except ValueError as error:
        raise UserError(f"positions={list(positions)} does not suit {network.name}: {error}") from None

    taps: list[list[_Tap]] = []
    with ExitStack() as hooks:
        for position, name in zip(positions, names, strict=True):
            module = network.backbone.get_submodule(name)
            shape, surroundings = (len(images), 2 * channels[name]), Surroundings.of(network.backbone, module)
            taps.append([])
            # Style layers are hooks too, so one tap goes before them and one after.
            for first in (True, False) if name in stacks else (True,):
                taps[-1].append(_Tap(position, shape, layouts.get(name), surroundings))
                hooks.enter_context(module.register_forward_hook(taps[-1][-1], prepend=first))
        features = scorer.passed(method.embed, images)

    styles = []
    for position, name, own in zip(positions, names, taps, strict=True):
        before, after = own[0].vectors, own[-1].vectors
        unified = aligners[name].unified_mean.cpu().numpy() if name in aligners else None
        styles.append(Styles(position, before, None if np.array_equal(before, after) else after, unified))
    if not all(np.isfinite(each).all() for each in (features, *(each.before for each in styles))):
        raise UserError(
            f"The network of {scorer.settings.method.name} puts out NaN or infinity, so there is nothing to draw."
        )
    return Observed(styles, features)


def aligned_positions(network: Network) -> list[Position]:
    """Where it has a unified style, from the input on."""
    numbers = {name: number for number, name in network.positions.items()}
    aligners = _aligners(network)
    return [numbers.get(name, name) for name, _ in network.backbone.named_modules() if name in aligners]


def default_positions(network: Network) -> list[Position]:
    usual: list[Position] = [number for number in _USUAL_POSITIONS if number in network.positions]
    return aligned_positions(network) or usual


class _Tap:
    """A forward hook that fills an array with styles, so that no feature map is kept."""

    def __init__(
        self, position: Position, shape: tuple[int, int], layout: str | None, surroundings: Surroundings
    ) -> None:
        self.position, self.layout, self.surroundings = position, layout, surroundings
        self.vectors = np.empty(shape, np.float32)
        self.filled = 0

    def __call__(self, module: nn.Module, inputs: Any, output: Tensor) -> None:
        maps = to_bchw(output, resolve_layout(str(self.position), output, self.layout, self.surroundings))
        if maps.shape[2] * maps.shape[3] < 2:
            raise UserError(f"The map at position {self.position} is 1×1, and has no style. Set earlier positions.")
        if self.filled + len(maps) > len(self.vectors):
            raise UserError(f"The module at position {self.position} runs more than once. Set other positions.")
        self.vectors[self.filled : self.filled + len(maps)] = torch.cat(statistics(maps), dim=1).cpu().numpy()
        self.filled += len(maps)


def _stacks(network: Network) -> dict[str, StyleStack]:
    return {each.position: each for each in network.backbone.modules() if isinstance(each, StyleStack)}


def _aligners(network: Network) -> dict[str, ConstStyle]:
    stacks = _stacks(network).items()
    return {name: layer for name, stack in stacks for layer in stack if isinstance(layer, ConstStyle) and layer.fitted}
