"""A domain's masks, with one reading of their values as classes for all of them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from dgbench.common.errors import UserError, caution, listing
from dgbench.common.hashing import hash_value
from dgbench.common.settings import DatasetSettings
from dgbench.data.annotations import Annotations, Cells
from dgbench.data.cache import cached_array, decoded
from dgbench.data.decoder import Decoding
from dgbench.data.images import ImageFiles, Images, Indices, Pixels
from dgbench.data.mask_survey import APART, DRIFT, Survey, named, survey_of
from dgbench.data.mask_values import COLOUR, LARGEST_ID, as_text, as_value, distance, nearest_class, read_mask
from dgbench.data.table import Domain

#: In place of a class's number, for a pixel that is neither learnt nor scored.
IGNORED = 255
BACKGROUND = "background"
#: Raise this when a file may give other classes, and `content_hash` would not show it. It changes every run's id.
_REVISION = 1


@dataclass(frozen=True)
class Masks(Annotations):
    files: ImageFiles
    #: The background first.
    names: tuple[str, ...]
    #: Each value that is no stray → its class's number, or `IGNORED`.
    numbers: dict[int, int]
    survey: Survey
    #: For each: how it is turned to lie on its upright image, or -1.
    turns: Indices
    #: For each: whether it is exact, and has thin parts that would go if it were mended like its smeared neighbours.
    spared: np.ndarray
    #: Of the network's input.
    size: tuple[int, int]
    cache_dir: Path

    def __getitem__(self, row: int) -> np.ndarray:
        """At the network's size. Each pixel is the one at its centre, so nothing is blended or shifted."""
        return self._resized[row, :, :, 0]

    def at_own_size(self, row: int) -> Pixels:
        values = read_mask(self.files.path(row), self.survey.by_colour).values
        places = nearest_class(values, list(self.numbers), self.survey.is_smeared and not self.spared[row])
        mask = Image.fromarray(np.array([*self.numbers.values()], np.uint8)[places])
        return np.asarray(mask if self.turns[row] < 0 else mask.transpose(Image.Transpose(self.turns[row])))

    def take(self, indices: Indices) -> "Masks":
        return replace(self, files=self.files.take(indices), turns=self.turns[indices], spared=self.spared[indices])

    def content_hash(self) -> str:
        reading = [self.names, list(self.numbers.items()), self.survey.by_colour, self.survey.is_smeared]
        if self.spared.any():  # only then, so that other runs keep their ids
            reading.append(self.spared.tolist())
        return hash_value([_REVISION, self.files.content_hash(self.cache_dir), reading, self.turns.tolist()])

    def among(self, names: Sequence[str]) -> "Masks":
        places = {own: IGNORED if place is None else place for own, place in enumerate(self.places_among(names))}
        numbers = {value: places.get(own, IGNORED) for value, own in self.numbers.items()}
        return replace(self, names=tuple(names), numbers=numbers)

    def places_among(self, names: Sequence[str]) -> list[int | None]:
        """Of each of its classes. One that is called by its value may have drifted from it."""

        def is_same(own: str, other: str) -> bool:
            if own in names:
                return own == other
            are_values = all(each.isdecimal() or each.startswith("#") for each in (own, other))
            return self.survey.is_smeared and are_values and bool(distance(as_value(own), as_value(other)) <= DRIFT)

        return [next((place for place, other in enumerate(names) if is_same(own, other)), None) for own in self.names]

    @cached_property
    def _resized(self) -> Pixels:
        return decoded(_AsPictures(self), self.content_hash(), self.size, self.cache_dir, "masks", "nearest").pixels


@dataclass(frozen=True)
class _AsPictures(Images):
    """Class numbers as grey pictures, so that the images' cache can keep them."""

    masks: Masks

    def __len__(self) -> int:
        return len(self.masks.files)

    def name(self, index: int) -> str:
        return self.masks.files.name(index)

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self.masks.at_own_size(index)).convert("RGB")

    def take(self, indices: Indices) -> "_AsPictures":
        return _AsPictures(self.masks.take(indices))

    def content_hash(self, cache_dir: Path) -> str:
        return self.masks.content_hash()


def masks_of(domain: Domain, cells: Cells, settings: DatasetSettings, cache_dir: Path) -> Masks:
    """No other domain has a say, so a held-out one cannot change what a source's masks mean."""
    files = ImageFiles(cells.root, list(cells.texts[:, 0]))
    survey = survey_of(files, domain.images.read_with(Decoding.of(settings)), settings.page, cache_dir)
    smeared = named(files, survey.smeared_rows) or "several files"
    names, numbers = _classes(survey, settings, f"The masks of {domain.name}", smeared)
    if len(names) > IGNORED:
        raise UserError(
            f"The masks of {domain.name} have {len(names):,} values, and the limit is {IGNORED} classes. "
            "If they number objects, save masks with one value for each kind of object."
        )
    if strays := sum(count for value, count in survey.pixels.items() if value not in numbers):
        caution(
            f"In the masks of {domain.name}, {strays / sum(survey.pixels.values()):.2%} of the pixels have stray "
            f"values, as JPEG or resizing leaves them, in {smeared}. "
            f"Each is read as one of {listing(map(as_text, numbers), 10)}."
            + ("" if settings.mask_values else " If a class is lacking there, list them in dataset.mask_values.")
        )
    spared = np.zeros(len(files), bool)
    if survey.is_smeared and len(numbers) > 2:  # nothing else is mended
        key = hash_value([_REVISION, files.content_hash(cache_dir), survey.by_colour, [*numbers]])
        spared = cached_array(
            cache_dir / "masks" / f"{key[:24]}.npz",
            lambda: np.array([_is_spared(files.path(row), survey.by_colour, [*numbers]) for row in range(len(files))]),
        )
    return Masks(files, names, numbers, survey, np.array(survey.turns), spared, settings.size, cache_dir)


def _is_spared(path: str, by_colour: bool, classes: list[int]) -> bool:
    values = read_mask(path, by_colour).values
    is_exact = np.isin(values, classes).all()
    return bool(is_exact and (np.take(classes, nearest_class(values, classes, is_smeared=True)) != values).any())


def _classes(
    survey: Survey, settings: DatasetSettings, whose: str, smeared: str
) -> tuple[tuple[str, ...], dict[int, int]]:
    """Their names, and the number that each value stands for."""
    ignored = {} if settings.mask_ignore is None else {as_value(settings.mask_ignore): IGNORED}
    drift = DRIFT if survey.is_smeared else 0
    found = [value for value in survey.classes if value and all(distance(value, each) > drift for each in ignored)]
    found = sorted({*found, *survey.exact} - {*ignored})
    if survey.is_smeared and _has_small_ids(found, survey, settings):
        raise UserError(
            f"{whose} have small numbers as classes, and JPEG or smooth resizing has blurred those in {smeared}. "
            "Save them again as PNG from their originals, with no resizing but nearest-neighbour, "
            "or remove them with their images."
        )
    if not settings.mask_values:
        _require_no_doubt(found, survey, bool(ignored), whose, smeared)
        return (BACKGROUND, *map(as_text, found)), {value: at for at, value in enumerate([0, *found])} | ignored
    names = tuple(dict.fromkeys([BACKGROUND, *settings.mask_values]))
    listed = {as_value(each): names.index(name) for name, own in settings.mask_values.items() for each in own}
    if unlisted := [v for v in found if v not in listed and (v in survey.exact or not survey.is_smeared)]:
        raise UserError(
            f"{whose} also have the value {listing(map(as_text, unlisted))}. Add it to a class of "
            f"dataset.mask_values, which may be {BACKGROUND}, or name it in dataset.mask_ignore."
        )
    numbers = {0: 0} | listed | ignored
    # A value that these masks lack must not attract their strays.
    present = {v for v in numbers if (distance([*survey.pixels], v) <= drift).any()}
    if survey.is_smeared:
        present = {value for value in present if not 0 < value <= LARGEST_ID}
    return names, {value: number for value, number in numbers.items() if value in present or not value}


def _has_small_ids(found: Sequence[int], survey: Survey, settings: DatasetSettings) -> bool:
    """Smeared masks cannot show them, since the strays beside the background have the same values."""
    ids = {value for value in survey.pixels if 0 < value <= LARGEST_ID}
    listed = {name: {*map(as_value, own)} for name, own in (settings.mask_values or {}).items()}
    ids -= listed.pop(BACKGROUND, set())
    is_needed = any(own & ids and max(own) <= LARGEST_ID for own in listed.values())
    has_nothing_else = not found and (len(survey.classes) > 1 or distance([*survey.pixels], 0).max() < APART)
    return bool(ids & {*survey.exact} or is_needed or (ids and has_nothing_else))


def _require_no_doubt(found: Sequence[int], survey: Survey, has_ignored: bool, whose: str, smeared: str) -> None:
    if survey.is_on_white:
        raise UserError(
            f"{whose} are mostly white, also at their borders. If white is the background, say so, as in "
            f"'dataset.mask_values={{{BACKGROUND}:255,object:0}}'. "
            f"Otherwise list the classes, as in {example_key(found)}."
        )
    if found and min(found) < 0:
        raise UserError(
            f"{whose} have the value {min(found)}. If it marks no label, set dataset.mask_ignore={min(found)}."
        )
    if 255 in found and min(found) <= LARGEST_ID and not has_ignored:
        raise UserError(
            f"{whose} have the values {listing(found, 10)}. If 255 marks pixels without a label, set "
            f"dataset.mask_ignore=255. Otherwise name the classes, as in {example_key(found)}."
        )
    if survey.is_blurred:
        raise UserError(
            f"{whose} have {len(survey.pixels):,} values that blend into each other, as JPEG or smooth resizing "
            f"leaves them, in {smeared}. Save them again as PNG from their originals, "
            f"or list the true values, as in {example_key(found or [max(survey.pixels)])}."
        )


def example_key(values: Sequence[int]) -> str:
    """Which joins these values, or keeps them apart."""
    texts = [f'"{as_text(each)}"' if each >= COLOUR else str(each) for each in values[:8]]
    forms = [
        f"object:[{','.join(texts)}]",
        ",".join(f"{name}:{text}" for name, text in zip("abcdefgh", texts, strict=False)),
    ]
    joined, apart = (shlex.quote(f"dataset.mask_values={{{form}}}") for form in forms)
    return f"{joined} for one class, or {apart} for several" if len(texts) > 1 else joined
