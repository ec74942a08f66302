"""What readers share: walking folders as people keep them, finding a dataset, and reading text.

`ignore` is always `dataset.ignore`: patterns for the end of a path.
"""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import webencodings

from dgbench.common.errors import UserError, listing
from dgbench.common.files import first_bytes
from dgbench.data.decoder import SUFFIXES, UNSUPPORTED
from dgbench.data.names import name_key
from dgbench.data.table import IncompleteDataset, MissingDataset, Request

SEARCH_DEPTH = 4
MAX_DEPTH = 50
MAX_BYTES = 500_000_000
_EXAMPLES = (
    "Common ones: cp1252 (Western), cp1250 (Central European), cp1251 (Cyrillic), gbk (Chinese), cp932 (Japanese)."
)

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
#: A link of such a name was a file's. An image's is named as unreadable, and the others do not matter.
_FILES = (*SUFFIXES, *UNSUPPORTED, ".txt", ".md", ".csv", ".json", ".xml", ".yaml", ".pdf", ".zip", ".tar", ".gz")
_JPEG_OR_PNG = (b"\xff\xd8\xff", b"\x89PNG")


def subfolders(folder: Path, ignore: Sequence[str] = ()) -> list[Path]:
    return sorted(Path(entry.path) for entry in entries(folder, ignore) if entry.is_dir())


def image_folders(folder: Path, ignore: Sequence[str] = ()) -> list[Path]:
    """The subfolders that hold an image at any depth."""
    children = _whole_subfolders(entries(folder, ignore))
    return [child for child in children if next(walk_images(child, ignore), None) is not None]


def loose_images(folder: Path, ignore: Sequence[str] = ()) -> list[str]:
    """The names of the images directly in `folder`."""
    return sorted(_images(entries(folder, ignore)))


def walk_images(folder: Path, ignore: Sequence[str] = ()) -> Iterator[str]:
    """The images below `folder`, as relative paths in no fixed order. Symbolic links are followed."""
    return _walk(folder, ignore, ())


def file_order(name: str) -> tuple[str, str]:
    """A sort key that ignores letter case, Unicode form and format, so that every copy sorts alike."""
    return unicodedata.normalize("NFC", name).casefold().rpartition(".")[0], name


def find_folder(starts: Sequence[Path], matches: Callable[[Path], object], depth: int = SEARCH_DEPTH) -> Path | None:
    """The shallowest folder that `matches` below the first start that has one: archives unpack into their own."""
    for start in filter(Path.is_dir, starts):
        level = [start]
        for _ in range(depth + 1):
            if found := next(filter(matches, level), None):
                return found
            level = [child for folder in level for child in subfolders(folder)]
    return None


def folders_by_key(folder: Path) -> dict[str, Path]:
    return {name_key(child.name): child for child in subfolders(folder)}


def entries(folder: Path, ignore: Sequence[str] = ()) -> list[os.DirEntry[str]]:
    """All but hidden files, and what systems leave behind."""
    try:
        with os.scandir(folder) as found:
            visible = [each for each in found if not each.name.startswith(".") and each.name.lower() not in _CLUTTER]
    except OSError as error:
        raise UserError(f"Cannot list the folder {folder}: {error.strerror}. Check its permissions.") from None
    return [each for each in visible if not any(map(Path(each.path).match, ignore))] if ignore else visible


def _walk(folder: Path, ignore: Sequence[str], above: tuple[Path, ...]) -> Iterator[str]:
    real = folder.resolve()
    if real in above:
        return  # a link to a folder that is being walked
    if len(above) > MAX_DEPTH:
        raise UserError(f"{above[0]} holds folders over the limit of {MAX_DEPTH} deep. Flatten or remove them.")
    found = entries(folder, ignore)
    yield from _images(found)
    for child in _whole_subfolders(found):
        yield from (f"{child.name}/{name}" for name in _walk(child, ignore, (*above, real)))


def _whole_subfolders(found: Sequence[os.DirEntry[str]]) -> list[Path]:
    """A link that leads nowhere may have been a domain or a class, so nothing is read without it."""
    for entry in found:
        if entry.is_symlink() and not entry.name.lower().endswith(_FILES) and not os.access(entry.path, os.F_OK):
            raise UserError(
                f"{entry.path} is a link to something that is not there. Mount its disk, or mend or remove the link. "
                "In your own tree, dataset.ignore can name it."
            )
    return sorted(Path(entry.path) for entry in found if entry.is_dir())


def _images(found: Sequence[os.DirEntry[str]]) -> Iterator[str]:
    """Also those that no decoder here reads, which must stop a run rather than go missing."""
    readable = {entry.name: None for entry in found if entry.name.lower().endswith(SUFFIXES) and not entry.is_dir()}
    yield from readable
    stems = {name.rpartition(".")[0] for name in readable}
    for entry in found:
        if entry.name.lower().endswith(UNSUPPORTED) and not entry.is_dir():
            if entry.name.rpartition(".")[0] not in stems:  # a raw file beside its JPEG is the same picture
                yield entry.name
        elif "." not in entry.name and _is_picture(entry):
            yield entry.name


def _is_picture(entry: os.DirEntry[str]) -> bool:
    """Downloads often lack an extension."""
    return entry.is_file() and os.access(entry.path, os.R_OK) and first_bytes(entry.path).startswith(_JPEG_OR_PNG)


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
    wanted = request.wanted(domains)
    domain_of = {name_key(spelling): name for name in wanted for spelling in (name, *domains[name])}

    def present(folder: Path) -> dict[str, Path]:
        return {domain_of[key]: child for key, child in folders_by_key(folder).items() if key in domain_of}

    tree = f"{folders[0]}/{{{','.join(wanted)}}}/{below}"
    candidates = [find_folder([start], present) for start in starting_points(request, folders)]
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


def read_text(path: Path, encoding: str | None = None) -> str:
    """The file's text, with `\\n` for every kind of line end."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB. Remove columns or rows.")
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if raw.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise UserError(f"{path} is a workbook or an archive, not text. Save it as CSV UTF-8 or .xlsx, or unpack it.")
    text = decode(raw, encoding, str(path))
    del raw  # a large file fits the memory twice, but not much more often
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")


def decode(raw: bytes, encoding: str | None, what: str) -> str:
    """`what` names the bytes in a message."""
    try:
        text: str = raw.decode(encoding) if encoding else webencodings.decode(raw, "utf-8", "strict")[0]
        if 10 * text.count("\0") <= len(text):  # UTF-16 without its mark is valid UTF-8, and full of these
            return text.replace("\0", "")  # a few are the padding of a database's export
    except LookupError:
        raise UserError(f"dataset.encoding={encoding} is no encoding. {_EXAMPLES}") from None
    except UnicodeError:
        pass
    expected = f"in dataset.encoding={encoding}" if encoding else "UTF-8"
    raise UserError(
        f"{what} is not {expected}. Save it as UTF-8, or name its encoding in dataset.encoding. {_EXAMPLES}"
    )
