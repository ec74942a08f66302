"""Opens each of a domain's masks once: whether it fits its image, how it is turned, and which values it has."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel

from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.hashing import hash_value
from dgbench.data.cache import cached_array
from dgbench.data.decoder import UnreadableImage, reading_of
from dgbench.data.images import ImageFiles, Images
from dgbench.data.mask_values import COLOUR, Sorting, Tally, distance, read_mask

#: Raise this when the same files may give another `Survey`.
_REVISION = 3
#: In levels: how far JPEG may move a class's value, and how far apart two must be for it to keep them so.
DRIFT, APART = 16, 48
_MOST_SMEARED_CLASSES = 20
_TURNS_THAT_KEEP_SIZE = (Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.ROTATE_180)


class Survey(BaseModel):
    """What is found by opening every mask of a domain once."""

    classes: list[int]
    #: Those of them, other than 0, that masks without a smear have.
    exact: list[int]
    is_smeared: bool
    smeared_rows: list[int]
    #: Whether smearing leaves its classes in doubt.
    is_blurred: bool
    is_on_white: bool
    pixels: dict[int, int]
    by_colour: bool
    palette: dict[int, int]
    turns: list[int]


def survey_of(files: ImageFiles, images: Images, page: int | None, cache_dir: Path) -> Survey:
    contents = [each.content_hash(cache_dir) for each in (files, images)]
    key = hash_value([_REVISION, [*Survey.model_fields], contents, page])
    text = cached_array(
        cache_dir / "masks" / f"{key[:24]}.npz", lambda: np.array(_surveyed(files, images).model_dump_json())
    )
    return Survey.model_validate_json(text.item())


def _surveyed(files: ImageFiles, images: Images, by_colour: bool = False) -> Survey:
    tally, colours, faults, turns = Tally(), set[tuple[int, int]](), [], []
    sorting, stored, upright, untold = Sorting(), list[int](), list[int](), list[int]()
    needs_colours = False
    with counting("Reading masks", len(files)) as advance:
        for index in range(len(files)):
            advance(1)
            try:
                mask = read_mask(files.path(index), by_colour)
            except UnreadableImage as reason:
                faults.append(f"{files.name(index)} ({reason})")
                continue
            counts = Tally.of(mask)
            tally.add(counts)
            sorting.add(index, counts)
            colours |= mask.palette.items()
            needs_colours |= mask.needs_colours
            size, (own, turn) = mask.values.shape[::-1], _size_and_turn(images, index)
            turns.append(turn)
            does_size_tell = turn >= 0 and turn not in _TURNS_THAT_KEEP_SIZE and size != size[::-1]
            if does_size_tell and own == size[::-1]:
                stored.append(index)  # drawn in a program that did not heed the camera's EXIF tag
            elif own and own != size:
                faults.append(f"{files.name(index)} (it is {size[0]}×{size[1]}, but its image {own[0]}×{own[1]})")
            elif turn >= 0 and _size_and_turn(files, index)[1] < 0:  # a tag of its own has already turned it
                (upright if does_size_tell else untold).append(index)
    if faults:
        lines = listing(faults, limit=20, separator="\n  ")
        raise UserError(f"These masks cannot be used:\n  {lines}\nReplace them, or remove them with their images.")
    if stored and upright and untold:
        raise UserError(
            f"EXIF tags turn some photographs. {named(files, stored)} must be turned with them, but not "
            f"{named(files, upright)}, so {named(files, untold)} could lie either way. "
            "Save all of these masks as they lie on the upright photographs."
        )
    to_turn = {*stored, *untold} if stored else set()
    palette = dict(sorted(colours))
    # A program that shrinks files gives each a palette of its own, in which only the colours mean anything.
    is_one_palette = len(colours) == len(palette) == len(set(palette.values())) and max(tally.pixels) < COLOUR
    if palette and (needs_colours or not is_one_palette or any(place and not colour for place, colour in colours)):
        return _surveyed(files, images, by_colour=True)
    exact, drift = sorting.exact_values(), DRIFT if tally.is_smeared else 0
    classes = sorted({0, *exact, *(value for value in tally.classes() if (distance(exact, value) > drift).all())})
    return Survey(
        classes=classes,
        exact=exact,
        is_smeared=tally.is_smeared,
        smeared_rows=sorting.smeared_rows,
        is_blurred=tally.is_smeared and _are_blurred([value for value in classes if value >= 0], tally),
        is_on_white=tally.is_on_white,
        pixels=tally.pixels,
        by_colour=by_colour,
        palette=palette,
        turns=[turn if index in to_turn else -1 for index, turn in enumerate(turns)],
    )


def named(files: ImageFiles, rows: Sequence[int]) -> str:
    return listing(map(files.name, rows))


def _are_blurred(classes: Sequence[int], tally: Tally) -> bool:
    if len(classes) == 1:
        return len(tally.pixels) > 1  # as faint lines are
    is_crowded = any(distance(*pair) < APART for pair in combinations(classes, 2))
    return is_crowded or len(classes) > _MOST_SMEARED_CLASSES or not tally.is_explained_by(classes)


def _size_and_turn(images: Images, index: int) -> tuple[tuple[int, int] | None, int]:
    try:
        image = images.open(index)
    except UnreadableImage:  # decoding names it
        return None, -1
    turn = reading_of(image).turn
    return image.size, -1 if turn is None else turn
