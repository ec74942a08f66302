"""Finds the channel axis of a module's output, and presents that output as B×C×H×W.

Shape and strides cannot tell B×C×H×W from B×H×W×C. The modules around a position can: a convolution works
on axis 1 and a linear layer on the last, and each says how many channels it makes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn

LAYOUTS = ("BCHW", "BHWC", "BNC")

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.ConvTranspose2d)
_CHANNEL_NORMS = (nn.BatchNorm2d, nn.SyncBatchNorm, nn.InstanceNorm2d)
_RESAMPLERS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveMaxPool2d, nn.AdaptiveAvgPool2d, nn.Upsample)


@dataclass(frozen=True)
class _Clue:
    """Where one module has its channels, and how many it takes and makes (None: any number)."""

    channels_first: bool
    takes: int | None = None
    makes: int | None = None


@dataclass(frozen=True)
class Surroundings:
    """What a model's structure says about the output of one of its modules."""

    inside: tuple[_Clue, ...]
    before: _Clue | None
    after: _Clue | None
    channels: int | None  # as made by the last module, up to and including this one, that says

    @classmethod
    def of(cls, model: nn.Module, target: nn.Module) -> "Surroundings":
        # Modules are taken to run in the order of their registration; `infer` checks that against shapes.
        modules = list(model.modules())
        start, members = modules.index(target), set(target.modules())
        before = _clues(modules[:start])
        inside = _clues(list(target.modules()))
        after = _clues([module for module in modules[start:] if module not in members])
        counts = [clue.makes for clue in before + inside if clue.makes is not None]
        return cls(
            inside=inside,
            before=before[-1] if before else None,
            after=after[0] if after else None,
            channels=counts[-1] if counts else None,
        )

    def infer(self, shape: Sequence[int]) -> str | None:
        """Return the layout of a 3-D or 4-D output, or None if the evidence leaves it open."""
        fits_first, fits_last = shape[1] == self.channels, shape[-1] == self.channels
        makers = self.inside or ((self.before,) if self.before else ())
        # The next module is a witness only if it could take this very tensor.
        consumer = self.after
        if consumer and consumer.takes not in (None, shape[1] if consumer.channels_first else shape[-1]):
            consumer = None
        witnesses = (*makers, consumer) if consumer else makers
        any_first = any(clue.channels_first for clue in witnesses)
        any_last = any(not clue.channels_first for clue in witnesses)

        if len(shape) == 3:
            return "BNC" if fits_last and (any_last or not fits_first) else None
        if fits_first and not fits_last:
            return "BCHW" if any_first else None
        if fits_last and not fits_first:
            if any_last:
                return "BHWC"
            # Convolutions, then either a permutation or a concatenation that happens to be this wide.
            return "BCHW" if consumer and consumer.takes else None
        if not any_last:
            return "BCHW"
        if not fits_last:
            return "BHWC" if consumer and not any_first else None  # only the next module's count fits

        # As many columns as channels, so only the kinds of module can decide.
        if not any_first:
            return "BHWC"
        if self.inside and consumer and self.inside[0].channels_first == consumer.channels_first:
            return "BCHW" if consumer.channels_first else "BHWC"  # a block that hands on what it takes
        if len(self.inside) == 1:
            return "BCHW" if self.inside[0].channels_first else "BHWC"
        return None


def resolve_layout(name: str, output: object, layout: str | None, surroundings: Surroundings) -> str:
    """Return the layout of module `name`'s output: the one given, checked, or else the one inferred."""
    if not isinstance(output, Tensor) or output.ndim not in (3, 4) or not output.is_floating_point():
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(
            f"The output of {name!r} ({found}) is not a feature map. "
            "Choose a module that returns one floating-point B×C×H×W, B×H×W×C or B×N×C tensor."
        )
    layout = layout or surroundings.infer(output.shape)
    if layout is None:
        raise ValueError(
            f"Cannot tell which axis of the output of {name!r}, of shape {tuple(output.shape)}, holds the "
            f"channels. Pass layout= with one of {', '.join(map(repr, LAYOUTS))}."
        )
    if len(layout) != output.ndim:
        raise ValueError(
            f"The output of {name!r} has shape {tuple(output.shape)}, which is not {layout}. "
            "Correct layout=, or leave it out."
        )
    return layout


def to_bchw(x: Tensor, layout: str) -> Tensor:
    """Return a B×C×H×W view of `x`. Tokens become a map of N×1 locations."""
    if layout == "BNC":
        x = x.unsqueeze(2)
    return x if layout == "BCHW" else x.permute(0, 3, 1, 2)


def from_bchw(x: Tensor, layout: str) -> Tensor:
    """Undo `to_bchw`."""
    if layout == "BCHW":
        return x
    x = x.permute(0, 2, 3, 1)
    return x.squeeze(2) if layout == "BNC" else x


def _clues(modules: Sequence[nn.Module]) -> tuple[_Clue, ...]:
    return tuple(clue for clue in map(_clue, modules) if clue is not None)


def _clue(module: nn.Module) -> _Clue | None:
    if isinstance(module, _CONVOLUTIONS):
        return _Clue(True, module.in_channels, module.out_channels)
    if isinstance(module, _CHANNEL_NORMS):
        return _Clue(True, module.num_features, module.num_features)
    if isinstance(module, nn.GroupNorm):
        return _Clue(True, module.num_channels, module.num_channels)
    if isinstance(module, _RESAMPLERS):
        return _Clue(True)
    if isinstance(module, nn.Linear):
        return _Clue(False, module.in_features, module.out_features)
    if isinstance(module, nn.LayerNorm | nn.RMSNorm) and len(module.normalized_shape) == 1:
        # timm and torchvision both subclass LayerNorm as LayerNorm2d, which works on axis 1.
        (channels,) = module.normalized_shape
        return _Clue("2d" in type(module).__name__, channels, channels)
    return None
