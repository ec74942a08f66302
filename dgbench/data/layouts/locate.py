"""Finding a published dataset on disk, and saying what was expected when it is not there."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.data.layouts.tree import find_folder, subfolders
from dgbench.data.names import match_names, name_key
from dgbench.data.table import Request


class MissingDataset(UserError):
    """Nothing of the dataset was found."""


class IncompleteDataset(UserError):
    """A whole domain of it is absent."""


def starting_points(request: Request, folders: Sequence[str]) -> list[Path]:
    """Where to look: `dataset.path`, else the folders of `data_root` that have one of the usual names."""
    if request.path is not None:
        return [request.path.expanduser().absolute()]
    return named_folders(request.data_root, folders)


def named_folders(root: Path, folders: Sequence[str]) -> list[Path]:
    """The folders near `root` that have one of these names, in the order of the names."""
    root = root.absolute()
    if not root.is_dir():
        return []
    children = subfolders(root)
    # data_root itself may be the dataset's folder, or be one level too high.
    nearby = [*children, root, *(inner for child in children for inner in _readable_subfolders(child))]
    order = [name_key(name) for name in folders]
    return [folder for key in order for folder in nearby if name_key(folder.name) == key]


def missing(request: Request, tree: str) -> MissingDataset:
    where = f"at dataset.path={request.path}" if request.path else f"under data_root={request.data_root}"
    return MissingDataset(
        f"{request.name} was not found {where}. Expected:\n  {tree}\n"
        "Set data_root (or DGBENCH_DATA) to the folder that holds it, or dataset.path to the dataset itself."
    )


def lacking_domains(root: Path, wanted: Sequence[str], present: Collection[str], tree: str) -> UserError:
    absent = [name for name in wanted if name not in present]
    others = [name for name in wanted if name in present]
    way_on = f", or go on without it: 'dataset.domains=[{','.join(others)}]'" if others else "."
    return IncompleteDataset(f"{root} lacks the domain {listing(absent)}. Expected:\n  {tree}\nAdd it{way_on}")


def locate_domains(
    request: Request, folders: Sequence[str], domains: Mapping[str, Sequence[str]], below: str
) -> tuple[Path, dict[str, Path]]:
    """The folder that holds the domains, and each wanted domain's folder. `domains` gives their other names."""
    wanted = match_names(request.domains or domains, domains, "dataset.domains")
    domain_of = {name_key(spelling): name for name in wanted for spelling in (name, *domains[name])}

    def present(folder: Path) -> dict[str, Path]:
        children = {name_key(child.name): child for child in subfolders(folder)}
        return {domain_of[key]: child for key, child in children.items() if key in domain_of}

    tree = f"{folders[0]}/{{{','.join(wanted)}}}/{below}"
    candidates = [
        find_folder(start, lambda folder: bool(present(folder))) for start in starting_points(request, folders)
    ]
    root = max(filter(None, candidates), key=lambda folder: len(present(folder)), default=None)
    if root is None:
        raise missing(request, tree)
    found = present(root)
    if len(found) < len(wanted):
        raise lacking_domains(root, wanted, found, tree)
    for child in subfolders(root):
        name = domain_of.get(name_key(child.name))
        if name and child != found[name] and not child.samefile(found[name]):
            raise UserError(f"{child} and {found[name].name} both stand for the domain {name}. Move one away.")
    return root, {name: found[name] for name in wanted}


def _readable_subfolders(folder: Path) -> list[Path]:
    try:
        return subfolders(folder)
    except UserError:
        return []  # someone else's folder in a shared data root
