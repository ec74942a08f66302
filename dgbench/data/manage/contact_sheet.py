"""A picture of a dataset: a row per domain, a column per class, and a few images in each cell."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dgbench.common.text import printable
from dgbench.data.images.image_set import class_union
from dgbench.data.images.sources import Mask
from dgbench.data.manage.inspection import Inspected
from dgbench.data.names import class_numbers

MAX_DOMAINS = 40
MAX_CELLS = 1200
#: More classes than this go on in another band below.
CLASSES_PER_BAND = 12
THUMBNAIL = 64
GAP = 8
#: A cell holds 2×2 thumbnails.
PITCH = 2 * THUMBNAIL + GAP
LEFT = 150
LINE = 24


def contact_sheet(title: str, inspected: Sequence[Inspected]) -> bytes:
    """As a PNG file's content."""
    every_class = class_union([each.domain for each in inspected])
    rows = inspected[:MAX_DOMAINS]
    classes = every_class[: MAX_CELLS // len(rows)]
    if len(rows) < len(inspected) or len(classes) < len(every_class):
        title += f": {len(rows)} of {len(inspected)} domains, {len(classes)} of {len(every_class)} classes"
    bands = [classes[start : start + CLASSES_PER_BAND] for start in range(0, len(classes), CLASSES_PER_BAND)]
    numbers = [np.array(class_numbers(each.domain.classes, every_class))[each.domain.labels] for each in rows]
    band_height = LINE + len(rows) * PITCH
    sheet = Image.new("RGB", (LEFT + len(bands[0]) * PITCH, LINE + len(bands) * band_height), "gainsboro")
    draw, font = ImageDraw.Draw(sheet), _font()

    def label(text: str, left: int, top: int, width: int) -> None:
        text = printable(text).replace("\n", " ")
        while font.getlength(text) > width - GAP:
            text = text[:-2] + "…"
        draw.text((left, top + 4), text, "black", font)

    label(title, GAP, 0, sheet.width - GAP)
    for number, band in enumerate(bands):
        band_top = LINE + number * band_height
        for column, name in enumerate(band):
            label(name, LEFT + column * PITCH, band_top, PITCH)
        for row, each in enumerate(rows):
            top = band_top + LINE + row * PITCH
            label(each.domain.name, GAP, top + THUMBNAIL - LINE // 2, LEFT - GAP)
            for column in range(len(band)):
                for place, image in enumerate(_examples(each, numbers[row] == number * CLASSES_PER_BAND + column)):
                    sheet.paste(image, (LEFT + column * PITCH + place % 2 * THUMBNAIL, top + place // 2 * THUMBNAIL))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()


def _examples(inspected: Inspected, of_class: Mask) -> list[Image.Image]:
    """Up to four, spread over the class, since neighbouring files tend to look alike."""
    domain = inspected.domain
    members = np.setdiff1d(np.flatnonzero(of_class), list(inspected.unreadable))
    chosen = members[np.linspace(0, len(members) - 1, min(4, len(members))).astype(int)]
    return [ImageOps.fit(domain.images.open(index), (THUMBNAIL, THUMBNAIL)) for index in chosen.tolist()]


def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more letters than Pillow's own."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", 14)
