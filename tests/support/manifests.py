"""Manifests of empty files, for tests of what is read rather than of what is learnt."""

import csv

from dgbench.common.errors import collecting
from dgbench.data.readers.own import read
from dgbench.data.table import Request


def touch(root, files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    return root


def columns_for(root, labels, **more):
    """Domains a and b, each with an image for every one of `labels`. `more` are further columns, for one domain."""
    files = [f"im/{domain}{number:03}.png" for domain in "ab" for number in range(len(labels))]
    touch(root, files)
    columns = {"path": files, "label": [*labels] * 2, "domain": [file[3] for file in files]}
    return columns | {title: [*cells] * 2 for title, cells in more.items()}


def write_csv(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def domains_of(path, wanted=None, **options):
    request = Request("folder", path, path.parent, path.parent, wanted)
    return {domain.name: domain for domain in read(request, **options).domains}


def labels_of(path, domain="a", **options):
    """Each image's class, in the order of the files' names; and the warnings."""
    warnings = []
    with collecting(warnings):
        own = domains_of(path, **options)[domain]
    return [own.classes[label] for _, label in sorted(zip(own.images.files, own.labels, strict=True))], warnings
