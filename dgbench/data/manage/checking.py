"""`dgbench data check`."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from dgbench.common.errors import UserError, listing
from dgbench.common.files import require_writable, write_atomically
from dgbench.common.settings import About
from dgbench.common.text import show, table
from dgbench.data.counts import SPLITS, differences, official_sizes, split_sizes
from dgbench.data.images.decoding import Decoding, fitting_range
from dgbench.data.images.image_set import class_union
from dgbench.data.images.losses import extents, in_words, open_questions
from dgbench.data.loaded import LoadedDataset
from dgbench.data.manage.contact_sheet import contact_sheet
from dgbench.data.manage.inspection import Copies, copies_across_domains, copies_across_splits, inspect
from dgbench.data.manage.source import Source
from dgbench.data.manage.status import summary
from dgbench.data.names import class_numbers
from dgbench.data.table import Domain

_LINES_ON_A_TERMINAL = 20
_TEST_MEANS = "test is what is scored when a domain is held out, so it may overlap train and val."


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
    unreadable = [
        f"{_name(each.domain, index)} ({reason})" for each in inspected for index, reason in each.unreadable.items()
    ]
    _show_findings("Unreadable images", unreadable)
    findings = [(each.findings, partial(_name, each.domain)) for each in inspected]
    questions = [] if dataset.is_published else list(open_questions(findings, asked))
    _show_findings("Images that are read only in part", questions or in_words(findings, Decoding.of(dataset.settings)))
    across_splits = chain.from_iterable(map(copies_across_splits, inspected))
    _show_findings("Images in both train and val", map(_describe, across_splits))
    _show_findings("Images in several domains", map(_describe, copies_across_domains(inspected)))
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
    labels = [np.array(class_numbers(each.classes, classes))[each.labels] for each in domains]
    sizes = [np.bincount(own, minlength=len(classes)) for own in labels]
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
