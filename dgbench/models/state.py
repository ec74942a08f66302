"""Reading a user's weights file without running any code that it holds."""

import re
import tarfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dgbench.common.errors import UserError, listing, object_to_training
from dgbench.common.files import first_bytes, true_kind

State = dict[str, Tensor]
#: Renames the keys of an older or foreign checkpoint, and resizes what depends on the image size.
Adapter = Callable[[State, nn.Module], State]

#: Tried first, however few tensors lie under them.
_USUAL_PREFIXES = tuple(
    wrapper + parallel for wrapper in ("", "state_dict.model.", "state_dict.", "model.") for parallel in ("", "module.")
)
#: So that a file of very many prefixes is refused quickly.
_MAX_PREFIXES = 64
#: What a backbone leaves out of the network that its file was saved from.
_HEAD = re.compile(r"(\w*(head|classif|aux)\w*|fc\d*|last_linear|output|logits)\.", re.IGNORECASE)
#: Further inputs of a transformer, which every other token attends to.
_TOKENS = ("cls_token", "dist_token", "reg_token", "register_tokens", "pos_embed")
#: Tables that older checkpoints store, and that a network now computes.
_COMPUTED = re.compile(r"(mask|_table|_index|_idxs|freqs\w*)$")
_CURE = "Set backbone, and any backbone.options, to the network that it was saved from."


def load_state(model: nn.Module, file: Path, adapt: Adapter | None = None) -> None:
    """Fill every tensor of `model` from `file`. The file may hold a classifier too, but no further layers."""
    needed = {name: t for name, t in model.state_dict().items() if not name.endswith("num_batches_tracked")}
    tensors = read_tensors(file)
    readings = {prefix: _adapted(_under(prefix, tensors), model, adapt) for prefix in _prefixes(tensors, len(needed))}
    fitting = {prefix: state for prefix, state in readings.items() if not _unfit(state, needed)}
    if not fitting:
        closest = min(readings.values(), key=lambda state: (len(needed.keys() - state), len(_unfit(state, needed))))
        raise UserError(f"{file} does not fit this backbone: {_why_unfit(closest, needed)}")
    (prefix, state), *others = fitting.items()
    if differing := [other for other, values in others if any(not values[name].equal(state[name]) for name in needed)]:
        object_to_training(
            f"{file.name} holds several sets of weights that fit, under {listing(map(repr, [prefix, *differing]))}. "
            f"Choose one, as in backbone.weights_prefix={differing[0]}, or save it alone."
        )
    if surplus := _further_tensors(state, model):
        object_to_training(
            f"{file.name} has layers that this backbone lacks, such as {listing(surplus, 3)}. So it is of a deeper "
            f"network, or of another variant. {_CURE}"
        )
    model.load_state_dict({name: state[name] for name in needed}, strict=False)


@contextmanager
def set_of_weights(file: Path | None, prefix: str | None) -> Iterator[Path | None]:
    """A file that holds only the tensors under `prefix`, which any backbone's `build` can take."""
    if file is None or prefix is None:
        yield file
        return
    tensors, start = read_tensors(file), prefix.removesuffix(".") + "."
    if not (chosen := _under(start, tensors)):
        raise UserError(
            f"{file} has nothing under backbone.weights_prefix={prefix}. Its names are like {listing(tensors, 2)}."
        )
    with TemporaryDirectory() as folder:
        part = Path(folder, f"{file.stem}.safetensors")
        save_file({name: tensor.contiguous().clone() for name, tensor in chosen.items()}, part)
        yield part


def read_tensors(file: Path) -> State:
    try:
        is_safetensors = first_bytes(file)[8:9] == b"{"  # a length, then a JSON header
        content = load_file(file) if is_safetensors else torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"{file} is not a readable state dict: {_why_unreadable(file, error)}.") from None
    # torch.compile puts its name wherever it was applied.
    tensors = {name.replace("_orig_mod.", ""): tensor for name, tensor in _flattened(content, "")}
    if not tensors:
        raise UserError(f"{file} is not a readable state dict: it names no tensors. Save model.state_dict().")
    return tensors


def _flattened(content: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _flattened(value, f"{prefix}{key}.")


def _why_unreadable(file: Path, error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "you may not read it. Change its permissions"
    if kind := true_kind(file):
        return f"it is {kind}"
    if first_bytes(file)[257:262] == tarfile.POSIX_MAGIC[:5]:
        return (
            "it is a tar archive, like PyTorch's first format, which cannot be opened safely. torchvision now has the "
            "same weights as resnet18-f37072fd.pth and resnet50-0676ba61.pth, at download.pytorch.org/models/"
        )
    if found := re.search(r"GLOBAL (\S+)", str(error)):
        return (
            f"it holds a {found[1]}, and opening that could run code. dgbench loads only plain tensors: "
            "save model.state_dict() alone, with safetensors or torch.save"
        )
    return (
        "it is damaged or cut short, or holds other objects, and dgbench loads only plain tensors. "
        "Fetch it again, or save model.state_dict() alone"
    )


def _prefixes(tensors: State, needed: int) -> list[str]:
    """Those with about enough tensors below them, the usual ones first."""
    sizes = Counter(name[: dot.end()] for name in tensors for dot in re.finditer(r"\.", name))
    large = [prefix for prefix, size in sizes.most_common(_MAX_PREFIXES) if 2 * size > needed]
    usual = [prefix for prefix in _USUAL_PREFIXES if not prefix or prefix in sizes]
    return list(dict.fromkeys([*usual, *large]))


def _under(prefix: str, tensors: State) -> State:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _adapted(state: State, model: nn.Module, adapt: Adapter | None) -> State:
    try:
        return adapt(dict(state), model) if adapt else state
    except (LookupError, AttributeError, AssertionError, RuntimeError, ValueError):  # it expects a file that fits
        return state


def _unfit(state: State, needed: State) -> list[str]:
    return [name for name, tensor in needed.items() if name not in state or state[name].shape != tensor.shape]


def _why_unfit(state: State, needed: State) -> str:
    absent = [name for name in needed if name not in state]
    if len(absent) == len(needed):
        return (
            f"its tensors have names like {listing(state, 2)}, and the backbone's like {listing(needed, 2)}. "
            "Set backbone to the network that it was saved from, or rename its keys."
        )
    if absent:
        return f"it lacks {len(absent)} of the {len(needed)} tensors, such as {listing(absent, 3)}. {_CURE}"
    first, *others = _unfit(state, needed)
    more = f", and {len(others)} more differ" if others else ""
    return f"its {first} has the shape {list(state[first].shape)}, not {list(needed[first].shape)}{more}. {_CURE}"


def _further_tensors(state: State, model: nn.Module) -> list[str]:
    """The file's learnt tensors that `model` lacks, but whose place is within it: in a module of its, or as a token."""
    own = {*model.state_dict(), *dict(model.named_buffers(remove_duplicate=False))}
    within = tuple(f"{name}." for name, child in model.named_children() if child.state_dict())
    return [
        name
        for name, tensor in state.items()
        if name not in own
        and (name.startswith(within) or name in _TOKENS)
        and tensor.is_floating_point()
        and not (_HEAD.match(name) or _COMPUTED.search(name))
    ]
