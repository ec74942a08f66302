"""Runs a backbone in two halves, for methods that pass several versions of one feature map through the second."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.models.network import Network
from dgbench.style.attachment import probing
from dgbench.style.layouts import Surroundings, from_bchw, resolve_layout, to_bchw


class _Reached(Exception):
    """Ends a forward pass at the split."""


class Split:
    """The halves meet after the module at `position`, and after any layers attached there."""

    def __init__(self, network: Network, position: int | str) -> None:
        self.backbone = network.backbone
        (self.name,) = network.module_names([position], key="method.position")
        example = network.example()
        example += torch.linspace(0, 1000, example.numel()).sin().view_as(example)
        try:
            with probing(self.backbone), torch.no_grad():
                self._measure(example)
        except (ValueError, RuntimeError, AssertionError, TypeError, IndexError):
            raise UserError(
                f"{network.name} cannot be run in two halves at method.position={position}. "
                "Choose the end of a stage, in a backbone that is a plain chain of stages, such as a ResNet."
            ) from None

    def front(self, images: Tensor) -> Tensor:
        """The B×C×H×W map at the split."""
        return to_bchw(self._output(images), self.layout)

    def back(self, maps: Tensor) -> Tensor:
        """The backbone's B×F features."""
        with ExitStack() as restore:
            for name in self.front_names:
                restore.callback(self.backbone.set_submodule, name, self.backbone.get_submodule(name))
                self.backbone.set_submodule(name, nn.Identity())
            return self.backbone(from_bchw(maps, self.layout))

    def front_modules(self) -> Iterator[nn.Module]:
        for name in self.front_names:
            yield from self.backbone.get_submodule(name).modules()

    def drop_front(self) -> None:
        """For good: only `back` works afterwards."""
        for name in self.front_names:
            self.backbone.set_submodule(name, nn.Identity())

    def _output(self, images: Tensor) -> Tensor:
        outputs: list[Tensor] = []

        def stop(output: Tensor) -> Tensor:
            outputs.append(output)
            raise _Reached

        with intercepting(self.backbone.get_submodule(self.name), stop), suppress(_Reached):
            self.backbone(images)
        return outputs[0]

    def _measure(self, example: Tensor) -> None:
        finished: list[str] = []

        def note(name: str, output: Tensor) -> Tensor:
            finished.append(name)
            return output

        with ExitStack() as hooks:
            for name, module in self.backbone.named_modules():
                hooks.enter_context(intercepting(module, partial(note, name)))
            whole = self.backbone(example)
        end = finished.index(self.name) + 1
        before = [name for name in dict.fromkeys(finished[:end]) if name not in finished[end:]]
        self.front_names = [name for name in before if not any(name.startswith(f"{other}.") for other in before)]
        output = self._output(example)
        surroundings = Surroundings.of(self.backbone, self.backbone.get_submodule(self.name))
        self.layout = resolve_layout(self.name, output, None, surroundings)
        # Fails where a shortcut bypasses the split, or code between the modules changes the map.
        torch.testing.assert_close(self.back(to_bchw(output, self.layout)), whole)


@contextmanager
def intercepting(module: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Within the block, the module's output passes through `change`."""

    def hook(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return change(output)

    with module.register_forward_hook(hook):
        yield
