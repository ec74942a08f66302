"""A user's own `<domain>/<class>/<image>` tree, or a manifest in its place."""

from collections import defaultdict
from pathlib import Path

from dgbench.data.class_folders import domain_from_samples, scan_domain
from dgbench.data.names import match_names, name_key
from dgbench.data.readers.manifest import read_manifest
from dgbench.data.table import Dataset, Request
from dgbench.data.tree import SEARCH_DEPTH, image_folders
from dgbench.errors import UserError

_TREE = "<dataset.path>/<domain>/<class>/<image>"
_MANIFEST = "a CSV file with the columns path, label and domain"


def read(request: Request) -> Dataset:
    if request.path is None:
        raise UserError(f"dataset=folder needs dataset.path=FOLDER, laid out as {_TREE}, or {_MANIFEST}.")
    path = request.path.expanduser().absolute()
    if path.is_file():
        return read_manifest(path, request)
    if not path.is_dir():
        raise UserError(f"dataset.path={request.path} does not exist. Expected {_TREE}, or {_MANIFEST}.")
    root = _skip_wrappers(path)
    spellings = defaultdict(list)
    for folder in image_folders(root):
        if image_folders(folder):
            spellings[name_key(folder.name)].append(folder)
    if len(spellings) < 2:
        raise UserError(
            f"{path} holds fewer than two domains with class folders, and one must be held out. Expected {_TREE}."
        )
    folders = {same[0].name: same for _, same in sorted(spellings.items())}
    domains = [
        domain_from_samples(name, root, [sample for folder in folders[name] for sample in scan_domain(root, folder)])
        for name in match_names(request.domains or folders, folders, "dataset.domains")
    ]
    return Dataset(tuple(domains))


def _skip_wrappers(root: Path) -> Path:
    """Step into folders that only wrap the tree, as an unpacked archive's do."""
    for _ in range(SEARCH_DEPTH):
        children = [child for child in image_folders(root) if image_folders(child)]
        if len(children) != 1:
            break
        root = children[0]
    return root
