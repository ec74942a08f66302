"""Tells a stored file that has changed since its training, as after a crash of the disk or half a copy."""

from collections.abc import Mapping
from pathlib import Path

from dgbench.errors import UserError
from dgbench.hashing import hash_file, hash_value
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import TrainingRecord
from dgbench.runs.rules import FAIR_RULES

_CURE = "Restore it from a copy, or train the run again with rerun=true."


def note_hashes(folder: RunFolder, training: TrainingRecord) -> None:
    weights = [folder.weights(rule) for rule in FAIR_RULES]
    files = [*weights, folder.oracle_outputs] if "oracle" in training.selected else weights
    training.file_hashes = {file.name: hash_file(file) for file in files}
    training.weights_hash = _of_both([training.file_hashes[file.name] for file in weights])


def require_whole(folder: RunFolder, training: TrainingRecord) -> None:
    """All that the training stored."""
    if not training.file_hashes:
        _require_both(folder, training.weights_hash)
    for name, expected in training.file_hashes.items():
        _require(folder.path / name, expected)


def require_whole_weights(folder: RunFolder, rule: str, file_hashes: Mapping[str, str]) -> None:
    """One rule's weights, which may have been copied without the rest of the run."""
    file = folder.weights(rule)
    if file.name in file_hashes:
        _require(file, file_hashes[file.name])
    elif training := folder.read_training():
        _require_both(folder, training.weights_hash)


def _require(file: Path, expected: str) -> None:
    if not file.is_file() or hash_file(file) != expected:
        raise UserError(f"{file} is absent or damaged: it is not the file that this run stored. {_CURE}")


def _require_both(folder: RunFolder, expected: str | None) -> None:
    """dgbench 0.1 stored one hash, of both files of weights."""
    files = [folder.weights(rule) for rule in FAIR_RULES]
    if all(file.is_file() for file in files) and _of_both([hash_file(file) for file in files]) != expected:
        raise UserError(f"{files[0]} or {files[1].name} is damaged: one is not the file that this run stored. {_CURE}")


def _of_both(hashes: list[str]) -> str:
    return hash_value(hashes)[:16]
