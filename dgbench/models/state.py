"""Reading a user's weights file without running any code that it holds."""

from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dgbench.errors import UserError, listing

State = dict[str, Tensor]


def _read_state(file: Path) -> State:
    try:
        with file.open("rb") as stream:
            is_safetensors = stream.read(9).endswith(b"{")  # a length, then a JSON header
        state = load_file(file) if is_safetensors else torch.load(file, map_location="cpu", weights_only=True)
    except Exception:  # a damaged pickle can raise nearly anything
        state = None
    for wrapper in ("state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(wrapper), Mapping):
            state = state[wrapper]
    if not (isinstance(state, Mapping) and state and all(isinstance(t, Tensor) for t in state.values())):
        raise UserError(
            f"{file} is not a readable state dict. dgbench loads only plain tensors: "
            "save model.state_dict() with safetensors or a current torch.save, and try again."
        )
    return {name.removeprefix("module."): tensor for name, tensor in state.items()}


def load_state(model: nn.Module, file: Path, adapt: Callable[[State, nn.Module], State] | None = None) -> None:
    """Fill every tensor of `model` from `file`. What else the file holds, such as a classifier, is ignored."""
    state = _read_state(file) if adapt is None else adapt(_read_state(file), model)
    needed = {name: t for name, t in model.state_dict().items() if not name.endswith("num_batches_tracked")}
    unfit = [name for name, tensor in needed.items() if name not in state or state[name].shape != tensor.shape]
    if unfit:
        raise UserError(f"{file} does not fit this backbone: {listing(unfit)} absent or of another shape.")
    model.load_state_dict({name: state[name] for name in needed}, strict=False)
