"""`dgbench data check`: counts, unreadable images, copies, and a contact sheet."""

import io
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dgbench.common.errors import UserError, listing
from dgbench.common.files import require_writable, write_atomically
from dgbench.common.settings import About
from dgbench.common.text import printable, show, table
from dgbench.data.copies import Copies, Inspected, copies_across, inspect
from dgbench.data.decoder import Decoding
from dgbench.data.findings import extents, fitting_range, in_words, open_questions
from dgbench.data.images import Mask
from dgbench.data.loaded import SPLITS, LoadedDataset, differences, official_sizes, split_sizes
from dgbench.data.manage.source import Source, summary
from dgbench.data.names import class_numbers
from dgbench.data.table import Domain, class_union

_LINES_ON_A_TERMINAL = 20
_TEST_MEANS = "test is what is scored when a domain is held out, so it may overlap train and val."

# The contact sheet.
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


def check_dataset(source: Source, output: Path | None) -> int:
    """Prints what it finds, and returns the number of unreadable images."""
    sheet = _sheet_path(source, output)
    dataset = source.read()
    require_writable(sheet.parent, "output" if output else "cache_dir")
    show("\n".join([f"{source.about.title}: {summary(dataset)}.", *dataset.notes]))
    _show_counts(dataset, source.about)

    asked = Decoding.of(dataset.settings)
    inspected = [inspect(_by_camera(domain)) for domain in dataset.domains.values()]
    if not asked.value_range and (fitted := fitting_range(extents([each.findings for each in inspected]))):
        show(f"\nDeep images are read from {fitted[0]:g} to {fitted[1]:g}. A run takes that from its sources alone.")
        dataset = dataset.read_within(fitted)
        inspected = [inspect(_by_camera(domain)) for domain in dataset.domains.values()]
    findings = [(each.findings, partial(_name, each.domain)) for each in inspected]
    unreadable = [f"{name(index)} ({why})" for found, name in findings for index, why in found.unreadable.items()]
    _show_findings("Unreadable images", unreadable)
    questions = [] if dataset.is_published else list(open_questions(findings, asked))
    _show_findings("Images that are read only in part", questions or in_words(findings, Decoding.of(dataset.settings)))
    # `test` is no side of its own, since a held-out domain does not train.
    in_splits = [copies_across([(each, each.domain.train), (each, each.domain.val)]) for each in inspected]
    _show_findings("Images in both train and val", map(_describe, chain.from_iterable(in_splits)))
    in_domains = copies_across([(each, np.arange(len(each.digests))) for each in inspected])
    _show_findings("Images in several domains", map(_describe, in_domains))
    write_atomically(sheet, contact_sheet(source.about.title, inspected))
    show(f"\nContact sheet: {sheet}")
    if questions and not unreadable:
        raise UserError("Some images can be read in several ways, so a run would be refused. Set the keys named above.")
    return len(unreadable)


def _by_camera(domain: Domain) -> Domain:
    """In re-identification, cameras stand in for the classes: domains share none of their thousands of people."""
    if domain.cameras is None:
        return domain
    cameras, labels = np.unique(domain.cameras, return_inverse=True)
    return replace(domain, classes=tuple(f"camera {camera}" for camera in cameras), labels=labels)


def _sheet_path(source: Source, output: Path | None) -> Path:
    if output is None:
        return source.cache_dir.absolute() / "sheets" / f"{source.name}.png"
    sheet = output.expanduser().absolute()
    if sheet.suffix.lower() != ".png" or sheet.is_dir():
        raise UserError(f"output={output} is not the name of a PNG file. Write it as output=sheet.png.")
    for folder in (source.data_root, source.folder):
        if sheet.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"output={output} lies in {folder}, where it could be read as data. Name a file elsewhere.")
    return sheet


def _show_counts(dataset: LoadedDataset, about: About) -> None:
    domains = list(dataset.domains.values())
    show(f"\n{_split_table(domains, about)}\n{_TEST_MEANS}\n\n{_class_table([_by_camera(each) for each in domains])}")
    if about.counts or about.classes:
        _show_findings("Differences from the official counts", map(str, differences(domains, about)))
    unknown = [domain.name for domain in domains if not official_sizes(domain, about)]
    if about.classes and unknown:
        show(f"No official size is known for {listing(unknown)}.", indent=2)


def _split_table(domains: Sequence[Domain], about: About) -> str:
    rows = [["domain", *SPLITS]]
    for domain in domains:
        official = official_sizes(domain, about)
        cells = [
            f"{size:,}" if official.get(split, size) == size else f"{size:,} (not {official[split]:,})"
            for split, size in split_sizes(domain).items()
        ]
        rows.append([domain.name, *cells])
    return table(rows, numbers=True)


def _class_table(domains: Sequence[Domain]) -> str:
    classes = class_union(domains)
    sizes = [np.bincount(domain.labels_among(classes), minlength=len(classes)) for domain in domains]
    rows = [[name, *(f"{each[label]:,}" for each in sizes)] for label, name in enumerate(classes)]
    return table([["class", *(domain.name for domain in domains)], *rows], numbers=True)


def _show_findings(heading: str, findings: Iterable[str]) -> None:
    lines = list(findings)
    show(f"\n{heading}: {len(lines):,}" if lines else f"\n{heading}: none")
    shown = lines[:_LINES_ON_A_TERMINAL] if sys.stdout.isatty() else lines
    for line in shown:
        show(line, indent=2)
    if len(shown) < len(lines):
        show(f"and {len(lines) - len(shown):,} more; send the output to a file to get them all", indent=2)


def _describe(copies: Copies) -> str:
    classes = class_union([domain for domain, _ in copies])
    labels = {class_numbers(domain.classes, classes)[domain.labels[index]] for domain, index in copies}
    names = listing((_name(domain, index) for domain, index in copies), limit=6, separator=" = ")
    return names + (" (in different classes)" if len(labels) > 1 else "")


def _name(domain: Domain, index: int) -> str:
    name = domain.images.name(index)
    return name if name.startswith(f"{domain.name}/") else f"{domain.name}: {name}"


def contact_sheet(title: str, inspected: Sequence[Inspected]) -> bytes:
    """A PNG file's content: a row per domain, a column per class, and a few images in each cell."""
    from matplotlib import get_data_path

    every_class = class_union([each.domain for each in inspected])
    rows = inspected[:MAX_DOMAINS]
    classes = every_class[: MAX_CELLS // len(rows)]
    if len(rows) < len(inspected) or len(classes) < len(every_class):
        title += f": {len(rows)} of {len(inspected)} domains, {len(classes)} of {len(every_class)} classes"
    bands = [classes[start : start + CLASSES_PER_BAND] for start in range(0, len(classes), CLASSES_PER_BAND)]
    numbers = [each.domain.labels_among(every_class) for each in rows]
    band_height = LINE + len(rows) * PITCH
    sheet = Image.new("RGB", (LEFT + len(bands[0]) * PITCH, LINE + len(bands) * band_height), "gainsboro")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.truetype(Path(get_data_path()) / "fonts/ttf/DejaVuSans.ttf", 14)  # Pillow's own has few letters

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
    members = inspected.readable(np.flatnonzero(of_class))
    chosen = members[np.linspace(0, len(members) - 1, min(4, len(members))).astype(int)]
    return [ImageOps.fit(inspected.domain.images.open(index), (THUMBNAIL, THUMBNAIL)) for index in chosen.tolist()]
