"""Published datasets of class folders, in Dassl's layouts and DomainBed's."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.data.layouts.class_folders import FolderOptions, domain_from_samples, scan_domain
from dgbench.data.layouts.locate import locate_domains
from dgbench.data.layouts.split_lists import apply_lists
from dgbench.data.layouts.tree import subfolders
from dgbench.data.names import name_key
from dgbench.data.table import Request, SampleTable

log = logging.getLogger(__name__)


def read(
    request: Request,
    folders: Sequence[str],
    domains: Mapping[str, Sequence[str]],
    lists: Mapping[str, str] | None = None,
    exclude: Sequence[str] = (),
    encoding: str | None = None,
) -> SampleTable:
    """`folders` are the dataset's usual names, and `lists` the file name pattern of each split's list."""
    root, found = locate_domains(request, folders, domains, below="<class>/<image>")
    excluded = {name_key(file) for file in exclude}
    result = []
    for name, folder in found.items():
        samples = scan_domain(root, folder, FolderOptions(encoding=encoding, published=True))
        files = _find_lists(root, name, lists) if lists else {}
        if files:
            samples = apply_lists(samples, files, folder.name, encoding)
        elif lists:
            log.warning(
                "%s has no split lists beside its images, so a fixed tenth of each class validates. "
                "The split is recorded as unofficial.",
                request.name,
            )
        kept = [sample for sample in samples if not excluded or name_key(sample.file) not in excluded]
        result.append(domain_from_samples(name, root, kept))
    return SampleTable(tuple(result))


def _find_lists(root: Path, domain: str, patterns: Mapping[str, str]) -> dict[str, Path]:
    names = {split: pattern.format(domain=domain) for split, pattern in patterns.items()}
    places = [
        child for folder in (root, root.parent) for child in subfolders(folder) if name_key(child.name) == "splits"
    ]
    for place in (*places, root):
        present = {name_key(file.name): file for file in place.iterdir()}
        files = {split: present[name_key(name)] for split, name in names.items() if name_key(name) in present}
        if len(files) == len(names):
            return files
        if files:
            absent = listing(name for split, name in names.items() if split not in files)
            raise UserError(f"{place} lacks {absent}. Restore it, or remove all the lists to use an unofficial split.")
    return {}
