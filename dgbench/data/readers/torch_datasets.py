"""A program's torch datasets, one for each domain, whose items are (image, label).

Each item is read once and kept at the run's size, so the fingerprint is of the very pixels that train.
"""

from collections.abc import Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from dgbench.common.console import counting
from dgbench.common.errors import UserError, caution
from dgbench.data.decoder import Decoding, ValueRange, reading_of, resized, upright_rgb
from dgbench.data.findings import Findings, in_words, require_settled
from dgbench.data.images import ImageArray, Pixels
from dgbench.data.names import class_key, name_key, siblings
from dgbench.data.table import Request, SampleTable, make_domain

#: What a dataset says that its labels' numbers stand for. Empty if it does not say.
ClassNames = dict[int, str]

_CHANNELS = (1, 3, 4)
#: Resizing a float image can overshoot its range a little.
_SLACK = 0.01


def read(
    datasets: Any,
    request: Request,
    size: tuple[int, int],
    resample: str,
    value_range: ValueRange | None = None,
    bands: tuple[int, ...] | None = None,
) -> SampleTable:
    if not isinstance(datasets, Mapping) or not datasets:
        raise UserError('dataset takes a name, a DataFrame, or a dict of domains: {"a": dataset_a, "b": dataset_b}.')
    by_name = {str(name): datasets[name] for name in sorted(datasets, key=lambda name: name_key(str(name)))}
    if len(set(map(name_key, by_name))) < len(datasets):
        raise UserError(f"Two of the domains {', '.join(by_name)} differ only in spelling. Rename one.")
    wanted = request.wanted(by_name)
    findings, decoding = {name: Findings() for name in wanted}, Decoding(value_range, bands)
    items = {name: _read_items(name, by_name[name], size, resample, decoding, findings[name]) for name in wanted}
    named = [(found, partial("item {1} of {0}".format, name)) for name, found in findings.items()]
    if not value_range and (deep := [name for name, found in findings.items() if found.depths]):
        # They are read once, before the sources are known from which a range could be taken.
        raise UserError(f"{deep[0]} has images of more than 8 bits. Say what is black and white: dataset.value_range.")
    require_settled(named, decoding)
    for warning in in_words(named, decoding):
        caution(warning)
    classes = _classes(by_name, {name: labels for name, (_, labels) in items.items()})
    return SampleTable(tuple(make_domain(name, ImageArray(items[name][0]), classes[name]) for name in wanted))


def _classes(datasets: Mapping[str, Any], labels: Mapping[str, list[int | str]]) -> dict[str, list[str]]:
    """Each item's class: by name if every number has one, and else by number."""
    named = {
        domain: [
            _class_of(label, names, domain)
            for label, names in zip(own, _names_by_item(datasets[domain]), strict=False)  # an iterable may end early
        ]
        for domain, own in labels.items()
    }
    numbered = [
        (domain, label, name)
        for domain in labels
        for label, name in zip(labels[domain], named[domain], strict=True)
        if isinstance(label, int)
    ]
    unnamed = [domain for domain, _, name in numbered if not name]
    if not unnamed:
        return named
    exact = {key for names in named.values() for key in siblings(names)}
    meanings = {(label, class_key(name, exact)) for _, label, name in numbered if name}
    if not len(meanings) == len({label for label, _ in meanings}) == len({name for _, name in meanings}):
        raise UserError(
            f"The datasets number their classes differently, and {unnamed[0]} does not say what its numbers stand "
            "for. Give it a class_to_idx and no target_transform, or give the classes' names as labels."
        )
    digits = len(str(max(label for _, label, _ in numbered)))  # so that the classes sort as their numbers do
    return {
        domain: [label if isinstance(label, str) else f"{label:0{digits}}" for label in own]
        for domain, own in labels.items()
    }


def _class_of(label: int | str, names: ClassNames, domain: str) -> str:
    """Empty if the label is a number that the dataset does not explain."""
    if isinstance(label, str):
        return label
    if names and label not in names:
        raise UserError(f"The dataset {domain} has the label {label}, but its class_to_idx or classes lack that one.")
    return names.get(label, "")


def _names_by_item(dataset: Any) -> list[ClassNames]:
    """The parts of a ConcatDataset may each number the classes in their own way."""
    if isinstance(dataset, Subset):
        names = _names_by_item(dataset.dataset)
        inner = [names[index] for index in dataset.indices]
    elif isinstance(dataset, ConcatDataset):
        inner = [names for part in dataset.datasets for names in _names_by_item(part)]
    else:
        inner = [{}] * len(dataset)
    own = _class_names(dataset)
    return [names or own for names in inner]


def _class_names(dataset: Any) -> ClassNames:
    numbers = getattr(dataset, "class_to_idx", None) or {}
    names = {int(number): str(name) for name, number in numbers.items()}
    if not names or len(names) < len(numbers):  # several names for one number: synonyms, or classes that were merged
        listed = {number: str(name) for number, name in enumerate(getattr(dataset, "classes", []))}
        names = listed if not names or names.keys() == listed.keys() else {}
    transform = getattr(dataset, "target_transform", None)
    try:
        keeps_numbers = transform is None or all(_as_label(transform(number), "") == number for number in names)
    except (LookupError, TypeError, ValueError, UserError):  # it is not made for all these numbers
        keeps_numbers = False
    return names if keeps_numbers else {}


def _read_items(
    name: str, dataset: Any, size: tuple[int, int], resample: str, decoding: Decoding, findings: Findings
) -> tuple[Pixels, list[int | str]]:
    indexed = hasattr(dataset, "__getitem__") and not isinstance(dataset, str)
    if not (indexed and hasattr(dataset, "__len__") and len(dataset)):
        raise UserError(
            f"The domain {name} is given a {type(dataset).__name__}. Give a dataset that has a length and at least "
            "one (image, label) item. For a DataLoader, give its .dataset."
        )
    count = len(dataset)
    items = islice(dataset, count) if isinstance(dataset, IterableDataset) else (dataset[i] for i in range(count))
    pixels, labels = np.empty((count, *size, 3), np.uint8), []
    with counting(f"Reading {name}", count) as advance:
        for index, item in enumerate(items):
            where = f"Item {index} of the dataset {name}"
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise UserError(f"{where} is no pair. Make each item (image, label).")
            image = upright_rgb(_as_image(item[0], where), decoding)
            findings.add(reading_of(image))
            pixels[index] = np.asarray(resized(image, size, resample))
            labels.append(_as_label(item[1], where))
            advance(1)
    return pixels[: len(labels)], labels


def _as_image(image: Any, where: str) -> Image.Image:
    if isinstance(image, Image.Image):
        return image
    if not isinstance(image, np.ndarray | torch.Tensor):
        raise UserError(f"{where} has a {type(image).__name__} as its image. Give a PIL image, an array or a tensor.")
    is_tensor = isinstance(image, torch.Tensor)
    if isinstance(image, torch.Tensor):
        image = (image.float() if image.is_floating_point() else image).numpy(force=True)
    values = _as_bytes(image, where)
    if values.ndim == 2:
        values = values[..., None]
    elif values.ndim == 3 and values.shape[0] in _CHANNELS and (is_tensor or values.shape[2] not in _CHANNELS):
        values = values.transpose(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in _CHANNELS:
        raise UserError(f"{where} has the shape {image.shape}. Give C×H×W or H×W×C with 1, 3 or 4 channels, or H×W.")
    return Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)


def _as_bytes(values: np.ndarray, where: str) -> Pixels:
    if values.dtype == np.uint8 and values.size:
        return values
    if values.dtype.kind != "f" or not values.size:
        raise UserError(f"{where} holds {values.size} values of {values.dtype}. Give uint8, or floats from 0 to 1.")
    if not (values.min() >= -_SLACK and values.max() <= 1 + _SLACK):
        raise UserError(
            f"{where} has values from {values.min():.3g} to {values.max():.3g}. Give floats from 0 to 1, or uint8. "
            "Leave out any Normalize: dgbench augments and normalises the images itself."
        )
    return (values.clip(0, 1) * 255).round().astype(np.uint8)


def _as_label(label: Any, where: str) -> int | str:
    if isinstance(label, np.generic | np.ndarray | torch.Tensor) and label.reshape(-1).shape[0] == 1:
        label = label.item()
    if isinstance(label, str) and label.strip():
        return label
    if isinstance(label, int) and label >= 0:
        return int(label)
    raise UserError(f"{where} has the label {label!r}. Give a class's name, or its whole number from 0.")
