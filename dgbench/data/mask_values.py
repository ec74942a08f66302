"""What a mask's file holds, and which of its values are classes.

JPEG and smooth resizing leave stray values along the edges. Those may be commoner than a true class, so they are told
by their neighbours: a class fills areas, or at least is no mere step between two others.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from PIL import Image
from pydantic import BaseModel

from dgbench.data.decoder import UnreadableImage, open_as_saved

#: A value is a grey level or an id; or for a colour, this plus 0xRRGGBB.
COLOUR = 1 << 24
#: Values up to this are ids, whose neighbours are other classes and no shades.
LARGEST_ID = 32
#: In levels of a channel: how far the neighbours in a flat area may differ, and how near a stray is to its class.
_FLAT, _NEAR = 24, 32
_SOLID_SHARE, _FLAT_SHARE, _LEAST_FLAT_PIXELS = 0.1, 0.05, 4
_UNEXPLAINED_SHARE = 0.01
_SPECK_PIXELS = 20


def as_text(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def as_value(text: int | str) -> int:
    if isinstance(text, str) and text.startswith("#"):
        return int(_packed(np.frombuffer(bytes.fromhex(text[1:]), np.uint8)))
    return int(text)


def channels(values: np.ndarray | Sequence[int] | int) -> np.ndarray:
    """With a last axis for red, green and blue."""
    values = np.asarray(values, np.int32)[..., None]
    return np.where(values >= COLOUR, values >> np.array([16, 8, 0], np.int32) & 255, values)


def distance(values: np.ndarray | Sequence[int] | int, other: int) -> np.ndarray:
    return np.abs(channels(values) - channels(other)).max(-1)


@dataclass
class MaskFile:
    #: H×W.
    values: np.ndarray
    is_jpeg: bool = False
    #: If its values are places in a palette: the colours of those that it uses.
    palette: dict[int, int] = field(default_factory=dict)
    #: Whether it has a palette, but was read by its colours.
    needs_colours: bool = False


def read_mask(path: str, by_colour: bool) -> MaskFile:
    """`by_colour` takes a palette's colours, and not its places. What is transparent is background."""
    image, kind = open_as_saved(path)
    if image.mode == "P":
        places, colours = np.asarray(image), np.zeros((256, 3), np.uint8)
        listed = np.reshape(image.getpalette() or [], (-1, 3))
        colours[: len(listed)] = listed
        palette = {int(place): int(_packed(colours[place])) for place in np.unique(places)}
        is_told_by_places = len(set(palette.values())) < len(palette) and not image.has_transparency_data
        hides_a_place = image.has_transparency_data and places[np.asarray(image.convert("RGBA"))[..., 3] == 0].any()
        if is_told_by_places or (_packed(colours).max() >= COLOUR and not (by_colour or hides_a_place)):
            return MaskFile(places, palette={} if is_told_by_places else palette)
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if (values != values.round()).any() or np.abs(values).max() >= COLOUR:
            raise UnreadableImage("its values are no class numbers; save it as an 8-bit PNG")
        return MaskFile(values.astype(np.int32))
    is_grey = image.mode in ("1", "L", "LA")
    values = np.asarray(image.convert("L")) if is_grey else _packed(np.asarray(image.convert("RGB")))
    values = _without_the_transparent(values, image)
    return MaskFile(values, is_jpeg=kind in ("JPEG", "MPO"), needs_colours=image.mode == "P" and bool(values.any()))


def _without_the_transparent(values: np.ndarray, image: Image.Image) -> np.ndarray:
    if not image.has_transparency_data or (alpha := np.asarray(image.convert("RGBA"))[..., 3]).min() == 255:
        return values
    is_drawn = alpha > alpha.max() / 2
    if not (drawn := np.where(is_drawn, values, 0)).any():  # it is all in black, which cannot be the background then
        return alpha
    is_black = is_drawn & (values == 0)
    return np.where(is_black & (is_black.sum() < (~is_drawn).sum()), 255, drawn)


def _packed(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(rgb.astype(np.int32), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


class Tally(BaseModel):
    """Over some masks, for each value: its pixels, and of those, how many have each kind of neighbourhood."""

    pixels: Counter[int] = Counter()
    #: All eight neighbours are equal; all are near; some are lower and some higher.
    solid: Counter[int] = Counter()
    flat: Counter[int] = Counter()
    between: Counter[int] = Counter()
    #: They lie on the mask's border.
    outermost: Counter[int] = Counter()
    has_jpeg: bool = False

    @classmethod
    def of(cls, mask: MaskFile) -> "Tally":
        tally, values, (low, high) = cls(has_jpeg=mask.is_jpeg), mask.values, _extremes(mask.values)
        for counter, chosen in (
            (tally.pixels, values),
            (tally.solid, values[low == high]),
            (tally.flat, values[_is_flat(values)]),
            (tally.between, values[(low < values) & (values < high)]),
            (tally.outermost, np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])),
        ):
            counter.update(dict(zip(*(each.tolist() for each in np.unique(chosen, return_counts=True)), strict=True)))
        return tally

    def add(self, other: "Tally") -> None:
        self.has_jpeg |= other.has_jpeg
        for name in ("pixels", "solid", "flat", "between", "outermost"):
            getattr(self, name).update(getattr(other, name))

    @property
    def is_smeared(self) -> bool:
        shades = sum(value > LARGEST_ID and self._is_thin(value) for value in self.pixels)
        return self.has_jpeg or shades > max(4, sum(not self._is_thin(value) for value in self.pixels))

    @property
    def is_sharp(self) -> bool:
        """Whether it has two filled areas and no stray, as no smearing leaves a mask."""
        has_areas = sum(not self._is_thin(value) for value in self.pixels) > 1
        return has_areas and not self.is_smeared and {*self.pixels} <= {*self.classes()}

    @property
    def is_on_white(self) -> bool:
        shares = [
            sum(own[value] for value in range(255 - _NEAR, 256)) / own.total() for own in (self.pixels, self.outermost)
        ]
        return shares[0] > 0.5 and shares[1] > 0.8

    def classes(self) -> list[int]:
        """The values that are no strays, with 0."""
        if self.is_smeared:
            return self._flat_areas()
        steps = {v for v, count in self.pixels.items() if self._is_thin(v) and 2 * self.between[v] > count}
        return sorted({0, *(value for value in self.pixels if value <= LARGEST_ID or value not in steps)})

    def is_explained_by(self, classes: Sequence[int]) -> bool:
        """Whether nearly every stray could be a blend of two of them. If not, a thin class hides among the strays."""
        points, counts = channels([*self.pixels]).astype(float), np.array([*self.pixels.values()])
        to_a_class, to_a_blend = np.min([distance([*self.pixels], each) for each in classes], 0), np.inf
        for start, end in combinations(channels(classes).astype(float), 2):
            along = ((points - start) @ (end - start) / np.square(end - start).sum()).clip(0, 1)
            to_a_blend = np.minimum(to_a_blend, np.abs(points - start - along[:, None] * (end - start)).max(1))
        return counts[to_a_blend > 3 * _NEAR].sum() <= _UNEXPLAINED_SHARE * counts[to_a_class > _NEAR].sum()

    def _is_thin(self, value: int) -> bool:
        return self.solid[value] < _SOLID_SHARE * self.pixels[value]

    def _flat_areas(self) -> list[int]:
        """The commonest flat value stands for all that are near it, then the commonest of the rest, and so on."""
        values = np.array([*self.pixels])
        pixels, flat = (np.array([counter[value] for value in self.pixels]) for counter in (self.pixels, self.flat))
        found, is_open = [0], distance(values, 0) > _NEAR
        while (flat * is_open).any():
            value = int(values[(flat * is_open).argmax()])
            own = is_open & (distance(values, value) <= _NEAR)
            if flat[own].sum() >= max(_LEAST_FLAT_PIXELS, _FLAT_SHARE * pixels[own].sum()):
                found.append(value)
            is_open &= ~own
        if len(found) == 1 and (is_bright := distance(values, 0) > 127).any():  # thin lines alone
            found.append(int(values[(pixels * is_bright).argmax()]))
        return sorted(found)


@dataclass
class Sorting:
    """Tells a domain's smeared masks from the rest, so that they have no say in which values the rest have."""

    smeared_rows: list[int] = field(default_factory=list)
    _rest: Tally = field(default_factory=Tally)
    _sharp_values: set[int] = field(default_factory=set)
    #: The smeared ones that are no JPEGs, and so may have siblings that hardly show it.
    _resized: int = 0

    def add(self, row: int, own: Tally) -> None:
        if own.is_smeared:
            self.smeared_rows.append(row)
            self._resized += not own.has_jpeg
        else:
            self._rest.add(own)
            self._sharp_values.update(own.pixels if own.is_sharp else ())

    def exact_values(self) -> list[int]:
        """Resizing may leave a speck as one faint value. So the more masks were resized, the more pixels it takes."""
        classes = [] if self._rest.is_smeared else self._rest.classes()
        common = {value for value in classes if self._rest.pixels[value] > _SPECK_PIXELS * self._resized}
        return sorted((self._sharp_values | common) - {0})


def nearest_class(values: np.ndarray, classes: Sequence[int], is_smeared: bool) -> np.ndarray:
    """Each pixel's place in `classes`."""
    from scipy import ndimage

    found = np.unique(values)
    distances = np.stack([distance(found, each) for each in classes])
    is_stray = distances.min(0) > 0
    rows = np.searchsorted(found, values)
    places = distances.argmin(0).astype(np.uint8)[rows]
    if len(classes) < 3 or not (is_smeared or is_stray.any()):
        return places
    # On the edge between black and white, a grey pixel is one of those two, even if grey is a class elsewhere.
    is_flat = _is_flat(values)
    is_close = np.stack([ndimage.maximum_filter(is_flat & (places == place), 7) for place in range(len(classes))])
    on_edge = (is_close.sum(0) > 1) & (is_stray[rows] | is_smeared)
    places[on_edge] = np.where(is_close[:, on_edge], distances[:, rows[on_edge]], np.inf).argmin(0)
    return places


def _is_flat(values: np.ndarray) -> np.ndarray:
    """JPEG keeps colours at half the resolution, so they get twice the room."""
    planes, room = (np.moveaxis(channels(values), -1, 0), 2 * _FLAT) if values.max() >= COLOUR else ([values], _FLAT)
    return np.all([high - low <= room for low, high in map(_extremes, planes)], axis=0)


def _extremes(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest of each pixel and its eight neighbours."""
    from scipy import ndimage

    return ndimage.minimum_filter(plane, 3), ndimage.maximum_filter(plane, 3)
