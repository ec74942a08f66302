"""Weights and resume state as safetensors, each written whole or not at all."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.common.files import write_atomically
from dgbench.models.network import frozen_state
from dgbench.runs import migration
from dgbench.runs.record import FORMAT, DamagedFile

Tensors = dict[str, Tensor]

#: A file of weights is laid out as it always was. Its bytes are hashed, also into the id of a merged run.
_FORMAT_OF_WEIGHTS = 1


def snapshot(module: nn.Module) -> Tensors:
    """A copy of the module's state on the host."""
    return copied(module.state_dict())


def copied(tensors: Mapping[str, Tensor]) -> Tensors:
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True).contiguous()
        for name, tensor in tensors.items()
    }


def save_tensors(path: Path, tensors: Tensors) -> None:
    write_atomically(path, save(tensors, {"dgbench_format": str(_FORMAT_OF_WEIGHTS)}))


def load_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    try:
        with safe_open(path, framework="pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise DamagedFile(f"{path} is absent or damaged ({error})") from None


def save_checked(path: Path, tensors: Tensors, **metadata: str) -> None:
    """For a file that no record has the hash of."""
    header = {"dgbench_format": str(FORMAT), "checksum": _checksum(tensors, metadata)}
    write_atomically(path, save(tensors, header | metadata))


def load_checked(path: Path) -> tuple[Tensors, dict[str, str]]:
    tensors, metadata = load_tensors(path)
    is_checked = "checksum" in metadata or not migration.may_lack_a_checksum(metadata)
    metadata.pop("dgbench_format", None)
    expected = metadata.pop("checksum", None)
    if is_checked and expected != _checksum(tensors, metadata):
        raise DamagedFile(f"{path} is damaged (its checksum differs)")
    return tensors, metadata


def _checksum(tensors: Tensors, metadata: Mapping[str, str]) -> str:
    checksum = zlib.crc32(repr(sorted(metadata.items())).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return str(checksum)


def load_weights(module: nn.Module, path: Path) -> None:
    cure = "or train the run again with rerun=true."
    try:
        module.load_state_dict(frozen_state(module) | load_tensors(path)[0])
    except DamagedFile:
        raise UserError(f"{path} is absent or damaged. Restore it, {cure}") from None
    except RuntimeError:
        raise UserError(
            f"{path} holds the weights of another network. Restore the run's files and any code of your own, {cure}"
        ) from None


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {name.removeprefix(f"{prefix}/"): t for name, t in tensors.items() if name.startswith(f"{prefix}/")}
