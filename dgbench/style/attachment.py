"""Puts style layers into any model by forward hooks, leaving its code and its weights' names alone."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from dgbench.style import checks
from dgbench.style.base import StyleLayer
from dgbench.style.layouts import LAYOUTS, Surroundings, from_bchw, resolve_layout, to_bchw

Model = TypeVar("Model", bound=nn.Module)
Layout = str | Mapping[str, str] | None

_SHELF = "style_layers"
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)
_MAX_NAMES_LISTED = 120


class StyleShelf(nn.Module):
    """Holds the attached layers, so that they are part of the model. It is the hooks that call them."""

    def forward(self, x: Any) -> Any:
        return x  # harmless in a model that calls each of its children


class StyleStack(nn.ModuleList):
    """The layers at one position, in the order in which they were attached."""

    def __init__(self, position: str, surroundings: Surroundings) -> None:
        super().__init__()
        self.position = position
        self.surroundings = surroundings
        self.layout: str | None = None
        self.enabled = True

    def hook(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        # A bound method and not a closure: deepcopy and pickle then bind it to the copied stack.
        if not self.enabled:
            return output
        layout = resolve_layout(self.position, output, self.layout, self.surroundings)
        x = to_bchw(output, layout)
        for layer in self:
            x = layer(x)
        return from_bchw(x, layout)


def attach(model: Model, layers: Mapping[str, nn.Module], layout: Layout = None) -> Model:
    """Apply each layer to the output of the module of that name. Changes `model` in place, and returns it.

    `layout` is "BCHW", "BHWC" or "BNC", for all these positions or as a mapping by name. Where it is left
    out it is inferred, and the forward pass raises ValueError if that cannot be done.
    """
    targets = _find(model, layers)
    layouts = _layouts_by_name(layout, targets)
    for name, layer in layers.items():
        if not isinstance(layer, nn.Module):
            raise ValueError(f"The layer for {name!r} is {layer!r}; give a module, such as DSU().")
    owners = {name: _shelf_owner(model, target) for name, target in targets.items()}

    for name, layer in layers.items():
        stack = _stack_at(model, name, owners[name])
        stack.layout = layouts.get(name, stack.layout)
        _move_beside(layer, targets[name], model)
        stack.append(layer.train(model.training))
    return model


def channels_at(model: nn.Module, names: Iterable[str], example: Tensor, layout: Layout = None) -> dict[str, int]:
    """Return the number of channels that each named module puts out, by running `example` through the model.

    The pass is made in evaluation mode and without gradient, and leaves the model as it was.
    """
    return {name: shape[1] for name, shape in shapes_at(model, names, example, layout).items()}


def shapes_at(model: nn.Module, names: Iterable[str], example: Tensor, layout: Layout = None) -> dict[str, torch.Size]:
    """As `channels_at`, but each map's whole shape, as B×C×H×W."""
    targets = _find(model, names)
    layouts = _layouts_by_name(layout, targets)
    shapes: dict[str, torch.Size] = {}

    def record(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        found = resolve_layout(name, output, layouts.get(name), Surroundings.of(model, module))
        if len(output) != len(example):
            raise ValueError(
                f"The output of {name!r} is not a feature map: it has {len(output)} rows for a batch of "
                f"{len(example)}, as inside windowed attention. Choose the block around it."
            )
        shape = to_bchw(output, found).shape
        if shapes.setdefault(name, shape)[1] != shape[1]:
            raise ValueError(
                f"{name!r} is called more than once, with {shapes[name][1]} and {shape[1]} channels. "
                "Choose a module that is used in one place."
            )

    with ExitStack() as cleanup, probing(model), torch.no_grad():
        for name, target in targets.items():
            cleanup.enter_context(target.register_forward_hook(partial(record, name)))
        model(example)

    if missed := [name for name in targets if name not in shapes]:
        raise ValueError(
            f"The model's forward pass never called {', '.join(map(repr, missed))}. "
            "Choose a module that it does call, such as a child or the parent."
        )
    return {name: shapes[name] for name in targets}


@contextmanager
def suspended(model: nn.Module) -> Iterator[None]:
    """Switch off all of the model's style layers for the block: they neither restyle nor collect."""
    with ExitStack() as cleanup:
        for module in model.modules():
            if isinstance(module, StyleLayer | StyleStack):
                cleanup.callback(setattr, module, "enabled", module.enabled)
                module.enabled = False
        yield


@contextmanager
def probing(model: nn.Module) -> Iterator[None]:
    """For passes that must leave no trace: in evaluation mode, and without style layers."""
    with ExitStack() as restore, suspended(model):
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
        model.eval()
        yield


def _find(model: nn.Module, names: Iterable[str]) -> dict[str, nn.Module]:
    # Lists of modules have no forward, so a hook on one would never run.
    positions = {
        name: module
        for name, module in model.named_modules(remove_duplicate=False)
        if name and _SHELF not in name.split(".") and type(module).forward is not nn.Module.forward
    }
    names = list(names)
    for name in names:
        if name not in positions:
            raise ValueError(_unknown_position(model, name, list(positions)))
    return {name: positions[name] for name in names}


def _unknown_position(model: nn.Module, name: object, valid: list[str]) -> str:
    listed, depth = valid, max((position.count(".") for position in valid), default=0)
    while len(listed) > _MAX_NAMES_LISTED and depth > 0:
        depth -= 1
        listed = [position for position in valid if position.count(".") <= depth] or listed
    close = difflib.get_close_matches(str(name), valid, n=1)
    return (
        f"{type(model).__name__} has no callable module named {name!r}. "
        + (f"Did you mean {close[0]!r}? " if close else "")
        + f"Valid positions: {', '.join(listed) or 'none'}"
        + ("." if len(listed) == len(valid) else ", and the modules inside these.")
    )


def _layouts_by_name(layout: Layout, names: Iterable[str]) -> dict[str, str]:
    if layout is None:
        return {}
    layouts = dict(layout) if isinstance(layout, Mapping) else dict.fromkeys(names, layout)
    for name, value in layouts.items():
        checks.choice("A position named in layout", name, list(names))
        checks.choice("layout", value, LAYOUTS)
    return layouts


def _shelf_owner(model: nn.Module, target: nn.Module) -> nn.Module:
    """Return the model, unless it is a container, whose length and order a new child would change."""
    for module in chain([model], target.modules(), model.modules()):
        if isinstance(module, (*_CONTAINERS, StyleShelf)):
            continue
        if not isinstance(getattr(module, _SHELF, StyleShelf()), StyleShelf):
            raise ValueError(f"attach() needs the attribute {_SHELF!r} of {type(module).__name__}; rename it.")
        return module
    raise ValueError("The model holds nothing but empty containers; add an nn.Identity and attach to that.")


def _stack_at(model: nn.Module, name: str, owner: nn.Module) -> StyleStack:
    """Return the position's stack, first creating it and hooking it in if there is none."""
    target = model.get_submodule(name)
    for hook in target._forward_hooks.values():
        if isinstance(stack := getattr(hook, "__self__", None), StyleStack):
            return stack

    if not hasattr(owner, _SHELF):
        owner.add_module(_SHELF, StyleShelf().train(model.training))
    shelf = getattr(owner, _SHELF)
    key = "after_" + name.replace(".", "/")
    while hasattr(shelf, key):  # nested containers can share a shelf, and each have a position "0"
        key += "_"
    stack = StyleStack(name, Surroundings.of(model, target)).train(model.training)
    shelf.add_module(key, stack)
    target.register_forward_hook(stack.hook)
    return stack


def _move_beside(layer: nn.Module, target: nn.Module, model: nn.Module) -> None:
    """Give the layer the device and dtype of the nearest weights."""
    for tensor in chain(target.parameters(), model.parameters(), model.buffers()):
        if tensor.is_floating_point():
            layer.to(tensor.device, tensor.dtype)
            return
