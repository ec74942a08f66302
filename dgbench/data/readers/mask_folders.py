"""A tree of `<domain>/images/` beside `<domain>/masks/`, as the table that would list it. Files are paired by name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.data.names import name_key, readable
from dgbench.data.readers.files import SEARCH_DEPTH, subfolders, walk_images
from dgbench.data.readers.tables import TextTable

TREE = "<dataset.path>/<domain>/images/ beside <domain>/masks/"
_ENDING = re.compile(r"[_-](mask|seg|segmentation|label|gt)$")


def pairs_of_folders(folder: Path, ignore: Sequence[str] = (), depth: int = SEARCH_DEPTH) -> list[tuple[Path, Path]]:
    """Each folder of images, with that of their masks."""
    children = {name_key(child.name): child for child in subfolders(folder, ignore)}
    if {"images", "masks"} <= children.keys():
        return [(children["images"], children["masks"])]
    return [pair for child in children.values() if depth for pair in pairs_of_folders(child, ignore, depth - 1)]


def mask_table(root: Path, ignore: Sequence[str], splits: Mapping[str, str]) -> TextTable:
    """A folder named like a split may stand above or below each domain's."""
    import pandas as pd

    if not (pairs := pairs_of_folders(root, ignore)):
        raise UserError(f"{root} has no masks. Expected {TREE}, or a CSV file with the columns path, mask and domain.")
    folders = [folder for pair in pairs for folder in pair]
    if others := [name for name in walk_images(root, ignore) if not any(map((root / name).is_relative_to, folders))]:
        raise UserError(f"{readable(others[0])} lies outside {TREE}. Move it, or name its folder in dataset.ignore.")
    rows = []
    places: dict[str, list[str]] = {}
    for images, masks in pairs:
        above = images.parent.relative_to(root).parts
        split = next((name for name in above if name_key(name) in splits), "")
        *wrappers, domain = [name for name in above if name != split] or [root.name]
        if places.setdefault(domain, wrappers) != wrappers:
            raise UserError(f"Several folders of {root} are called {domain}. Give each domain's a name of its own.")
        for image, mask in _paired(images, masks, ignore):
            rows.append([*(each.relative_to(root).as_posix() for each in (image, mask)), readable(domain), split])
    if not rows:
        raise UserError(f"{pairs[0][0]} holds no images. Expected {TREE}.")
    return TextTable(
        pd.DataFrame(rows, range(1, len(rows) + 1), ["path", "mask", "domain", "split"], object), str(root)
    )


def _paired(images: Path, masks: Path, ignore: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    exact, ended = defaultdict(list), defaultdict(list)
    for name in walk_images(masks, ignore):
        exact[_stem(name)].append(name)
        ended[_ENDING.sub("", _stem(name))].append(name)
    owners: dict[str, str] = {}
    for name in sorted(walk_images(images, ignore)):
        found = exact[name.casefold()] or exact[_stem(name)] or ended[_stem(name)]
        found = [name] if name in found else found
        if len(found) != 1:
            problem = f"several masks, {listing(sorted(found))}. Keep one" if found else "no mask of its name. Add one"
            raise UserError(f"{images / name} has {problem} in {masks}, or name the image in dataset.ignore.")
        if (other := owners.setdefault(found[0], name)) != name:
            raise UserError(f"{masks / found[0]} may be the mask of {other} or of {name}. Call it {other}.png, or so.")
        yield images / name, masks / found[0]


def _stem(name: str) -> str:
    return (name.rpartition(".")[0] or name).casefold()
