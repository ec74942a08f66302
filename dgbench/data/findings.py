"""What decoding found in many images: counted, turned into a range of values, and refused or put into words."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from pydantic import BaseModel

from dgbench.common.errors import UserError
from dgbench.data.decoder import FLAT_SHARE, OVERSHOOT, Decoding, Loss, Reading, ValueRange, from_to

#: Floats from 0 to 1, and sensors of 8 to 16 bits.
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_SET_THE_RANGE = "Set dataset.value_range=[black,white] to the range that your instrument gives, such as [0,4095]."


class _Tally(BaseModel):
    count: int = 0
    losses: Counter[Loss] = Counter()
    #: The index of the first image with each loss.
    examples: dict[Loss, int] = {}

    def note(self, reading: Reading, index: int) -> None:
        self.count += 1
        for loss in reading.losses:
            self.losses[loss] += 1
            self.examples.setdefault(loss, index)


class Depth(_Tally):
    """Of a domain's deep images of one type of number."""

    extent: ValueRange
    #: Each value that was taken for white → the first such image.
    guessed_whites: dict[int, int] = {}


class Findings(_Tally):
    """Of the first `count` images of a domain."""

    #: Index → reason.
    unreadable: dict[int, str] = {}
    depths: dict[str, Depth] = {}
    all_ordinary: bool = True

    def add(self, outcome: Reading | str) -> None:
        """The next image's reading, or why it cannot be read."""
        index = self.count
        if isinstance(outcome, str):
            self.unreadable[index] = outcome
            self.count += 1
            return
        self.note(outcome, index)
        self.all_ordinary &= outcome.is_ordinary and not outcome.losses
        if outcome.kind:
            depth = self.depths.setdefault(outcome.kind, Depth(extent=outcome.extent))
            depth.note(outcome, index)
            depth.extent = widest([depth.extent, outcome.extent])
            if outcome.guessed_white:
                depth.guessed_whites.setdefault(outcome.guessed_white, index)


#: A domain's findings, and what gives the name of an image from its index.
Named = tuple[Findings, Callable[[int], str]]


def extents(domains: Sequence[Findings]) -> list[ValueRange]:
    """One for each type of number."""
    kinds = sorted({kind for found in domains for kind in found.depths})
    return [widest([found.depths[kind].extent for found in domains if kind in found.depths]) for kind in kinds]


def require_settled(domains: Sequence[Named], asked: Decoding) -> None:
    if questions := list(open_questions(domains, asked)):
        raise UserError("\n".join(questions))


def open_questions(domains: Sequence[Named], asked: Decoding) -> Iterator[str]:
    """What the user's keys leave ambiguous, each with the key that settles it."""
    if not asked.bands and (which := _those_with(Loss.BANDS, domains)):
        yield (
            f"{which} have bands other than grey or RGB. A TIFF's last band may be transparency or a measurement. "
            "Choose with dataset.bands: [1,2,3] as red, green and blue, or one number for grey."
        )
    if not asked.page and (which := _those_with(Loss.PAGES, domains)):
        yield f"{which} have several pages or frames. Choose with dataset.page, where 1 is the first."
    if asked.value_range:
        black, white = asked.value_range
        for low, high in extents([found for found, _ in domains]):
            if low < high and (high <= black or low >= white):
                yield f"The images' values run {from_to((low, high))}, all outside dataset.value_range. Correct it."
    elif misfit := next(_misfits(domains), None):
        yield f"{misfit} {_SET_THE_RANGE} If the images are on different scales, first save them on one."


def in_words(domains: Sequence[Named], decoding: Decoding) -> Iterator[str]:
    """A warning for each kind of loss that nobody asked for."""
    if which := _those_with(Loss.CUT_SHORT, domains):
        yield f"{which} lack their last bytes. What is missing is read as grey. Fetch them again if you can."
    if not decoding.bands and (which := _those_with(Loss.BANDS, domains)):
        yield f"{which} have further bands. The first three are read, under any transparency."
    if not decoding.page and (which := _those_with(Loss.PAGES, domains)):
        yield f"{which} have several pages or frames. The first is read."
    if misfit := next(_misfits(domains), None):
        read_as = f" They are read {from_to(decoding.value_range)}." if decoding.value_range else ""
        yield f"{misfit}{read_as} {_SET_THE_RANGE}"


def _misfits(domains: Sequence[Named]) -> Iterator[str]:
    """One dark or bright image may truly be so. Most of a domain's are on another scale."""
    for found, name in domains:
        for depth in found.depths.values():
            values, guesses = f"The values run {from_to(depth.extent)}.", depth.guessed_whites
            if len(guesses) > 1:
                first, second, *_ = map(name, guesses.values())
                yield f"{first} and {second} do not state their range, and seem to have different ones. {values}"
            for loss, what in ((Loss.FLAT, "come out nearly of one colour"), (Loss.CLIPPED, "are cut off")):
                if depth.losses[loss] > (0 if guesses and loss == Loss.CLIPPED else depth.count / 2):
                    which = f"{depth.losses[loss]:,} of {found.count:,} images, such as {name(depth.examples[loss])},"
                    yield f"{which} {what} in 8 bits. {values}"


def _those_with(loss: Loss, domains: Sequence[Named]) -> str | None:
    examples = [name(found.examples[loss]) for found, name in domains if loss in found.examples]
    count, total = sum(found.losses[loss] for found, _ in domains), sum(found.count for found, _ in domains)
    return f"{count:,} of {total:,} images, such as {examples[0]}," if examples else None


def fitting_range(extents: Sequence[ValueRange]) -> ValueRange | None:
    """One range for the extents of several types of number. None if they are on different scales, or flat.

    It is rounded outwards, so that a few more images seldom change it, and a brighter domain still fits.
    """
    if not extents:
        return None
    low, high = widest(extents)
    span = high - low
    if any(top - bottom <= span * FLAT_SHARE for bottom, top in extents):
        return None
    for white in _USUAL_WHITES:
        if -OVERSHOOT * white <= low and high <= (1 + OVERSHOOT) * white and span > white / 5:
            return 0.0, float(white)
    step = 2.0 ** math.floor(math.log2(span)) / 2
    return math.floor(low / step) * step, math.ceil(high / step) * step


def widest(extents: Sequence[ValueRange]) -> ValueRange:
    return min(low for low, _ in extents), max(high for _, high in extents)
