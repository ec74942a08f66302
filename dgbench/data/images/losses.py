"""What reading an image as 8-bit RGB lost of it, counted over many images and put into words."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from PIL import Image
from pydantic import BaseModel

_INFO_KEY = "dgbench_reading"
_SET_THE_RANGE = "Set dataset.value_range=[black,white] to the range that your instrument gives"


class Loss(StrEnum):
    CUT_SHORT = "cut_short"
    PAGES = "pages"
    BANDS = "bands"
    SEE_THROUGH = "see_through"
    CLIPPED = "clipped"
    DIM = "dim"
    BLANK = "blank"


#: What images with the loss are, and what follows. `{values}` stands for the range that was found.
_WORDS = {
    Loss.CUT_SHORT: ("lack their last bytes", "What is missing is read as grey. Fetch them again if you can."),
    Loss.PAGES: ("have further pages or frames", "Only the first is read. To use the others, save each as a file."),
    Loss.BANDS: (
        "have more bands than grey or RGB",
        "Only the first three are read, or the first of two. To use others, save the three that you want as RGB.",
    ),
    Loss.SEE_THROUGH: (
        "are half transparent nearly everywhere",
        "They fade into white. If the fourth channel is a band and not transparency, save them as RGB.",
    ),
    Loss.CLIPPED: (
        "have values that are below black, above white or not a number",
        f"Those are cut off. The values run {{values}}. {_SET_THE_RANGE}.",
    ),
    Loss.DIM: (
        "use a sixteenth of their range or less",
        f"They come out nearly black. The values run {{values}}. {_SET_THE_RANGE}, such as [0,4095] for 12 bits.",
    ),
    Loss.BLANK: ("come out all of one colour under dataset.value_range", "The values run {values}. Widen the range."),
}


@dataclass
class Reading:
    """How one image was read."""

    losses: set[Loss] = field(default_factory=set)
    #: The lowest and highest value of an image of more than 8 bits.
    extent: tuple[float, float] | None = None
    #: The value that was taken for white, if neither the file nor the user said.
    guessed_white: int | None = None


def attach(reading: Reading, image: Image.Image) -> Image.Image:
    """In place of the file's own metadata, so that its rotation is not applied again."""
    image.info = {_INFO_KEY: reading}
    return image


def reading_of(image: Image.Image) -> Reading:
    return image.info.get(_INFO_KEY) or Reading()


class Findings(BaseModel):
    """Of the first `count` images of a domain."""

    count: int = 0
    #: Index → reason.
    unreadable: dict[int, str] = {}
    losses: Counter[Loss] = Counter()
    #: The index of the first image with each loss.
    examples: dict[Loss, int] = {}
    extent: tuple[float, float] | None = None
    guessed_whites: set[int] = set()

    def add(self, outcome: Reading | str) -> None:
        """The next image's reading, or why it cannot be read."""
        if isinstance(outcome, str):
            self.unreadable[self.count] = outcome
        else:
            for loss in outcome.losses:
                self.losses[loss] += 1
                self.examples.setdefault(loss, self.count)
            self.extent = _widest([self.extent, outcome.extent])
            if outcome.guessed_white:
                self.guessed_whites.add(outcome.guessed_white)
        self.count += 1


#: A domain's findings, and what gives the name of an image from its index.
Named = tuple[Findings, Callable[[int], str]]


def in_words(domains: Sequence[Named], has_value_range: bool = False) -> Iterator[str]:
    """A warning for each kind of loss."""
    total = sum(found.count for found, _ in domains)
    extent = _widest([found.extent for found, _ in domains])
    values = f"from {extent[0]:g} to {extent[1]:g}" if extent else ""
    for loss, (what, consequence) in _WORDS.items():
        if examples := [name(found.examples[loss]) for found, name in domains if loss in found.examples]:
            count = sum(found.losses[loss] for found, _ in domains)
            yield f"{count:,} of {total:,} images {what}, such as {examples[0]}. {consequence.format(values=values)}"
    whites = sorted({white for found, _ in domains for white in found.guessed_whites})
    if len(whites) > 1:
        yield (
            f"The images do not state their range, and white was taken to be {' or '.join(map(str, whites))}, image by "
            f"image. So equal values get unequal brightness. The values run {values}. {_SET_THE_RANGE}."
        )
    if has_value_range and extent is None:
        yield "dataset.value_range has no effect: no image has more than 8 bits. Leave it out."


def _widest(extents: Sequence[tuple[float, float] | None]) -> tuple[float, float] | None:
    known = [extent for extent in extents if extent]
    return (min(low for low, _ in known), max(high for _, high in known)) if known else None
