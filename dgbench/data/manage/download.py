"""`dgbench data download`: from the authors' links, or from a copy on Hugging Face."""

import hashlib
import logging
import shutil
from pathlib import Path
from time import monotonic

import gdown
import requests
from huggingface_hub import HfApi
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from dgbench.common.console import PLAIN_LINE_SECONDS, console, on_terminal
from dgbench.common.errors import UserError
from dgbench.common.files import locked, true_kind
from dgbench.common.hashing import hash_value
from dgbench.common.settings import Download, HubCopy
from dgbench.common.text import printable, show
from dgbench.data.manage.archives import MAX_BYTES, AlreadyThere, BadArchive, free_bytes, import_archive, is_imported
from dgbench.data.manage.parquet import holds_the_split, import_parquet, parquet_files, split_in_name
from dgbench.data.manage.source import Source, status_of

log = logging.getLogger(__name__)

_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
_SECONDS_TO_LOOK = 30.0
#: In seconds.
TIMEOUT = 60
RETRIES = 3
_REFUSALS = {
    401: "it wants a login",
    403: "it refuses access, or the link's quota is spent",
    404: "the file is no longer there",
    429: "it has had too many requests; try again later",
}


class FetchFailed(Exception):
    """The message is the cause, without the address."""


class _LinkFailed(UserError):
    """Another source may still work."""


def download_dataset(source: Source, origin: str = "auto") -> None:
    """`origin` is "authors", "hub", or "auto": the authors' link, and if that fails a copy with the same splits."""
    about = source.about
    copy = None if origin == "authors" else about.hub
    if origin == "hub" and copy is None:
        raise UserError(f"No copy of {source.name} on Hugging Face is known. Leave out from=hub.")
    if not source.published:
        raise UserError(f"There is nothing to download for {source.name} ({about.title}).")
    for heading, text in (("Dataset", about.title), ("Credit", about.credit), ("Terms", about.terms)):
        if text:
            show(f"{heading}: {text}")
    if not about.downloads and copy is None:
        raise UserError(f"{source.name} has no direct link. {source.manual_route()}")
    for download in about.downloads:
        if download.checksum and download.checksum.partition(":")[0] not in _ALGORITHMS:
            raise UserError(f"The checksum of {download.file} must start with one of {':, '.join(_ALGORITHMS)}:.")
    # Of several archives, a reader may do with some, so being found does not mean that all are there.
    if len(about.downloads) <= 1 and status_of(source, _SECONDS_TO_LOOK).state in ("found", "present"):
        log.info("%s is already there, so nothing is downloaded.", source.name)
        return
    with locked(source.workplace() / "download.lock", f"the download of {source.name}"):
        if about.downloads and origin != "hub":
            try:
                for download in about.downloads:
                    _download_archive(download, source)
                return
            except _LinkFailed as error:
                if copy is None:
                    raise
                if not has_the_split(copy, source):
                    raise UserError(
                        f"{error}\nThe copy {copy.repository} is not known to hold the official split, without which "
                        "scores do not compare with published ones. To take it all the same, add from=hub."
                    ) from None
                log.warning("%s", error)
        if copy is not None:
            download_copy(copy, source)


def _download_archive(download: Download, source: Source) -> None:
    archive = source.workplace() / Path(download.file).name
    if is_imported(source, archive.name):
        log.info("%s is already imported. To get it afresh, move %s away.", archive.name, source.folder)
        return
    try:
        if not archive.is_file():  # else it came whole before, and its import was stopped
            log.info("Downloading %s from %s", archive.name, download.url)
            fetch(download.url, archive)
        _verify(archive, download.checksum)
        import_archive(archive, source)
    except AlreadyThere as error:
        log.warning("%s", error)
        return
    except (FetchFailed, BadArchive) as error:
        archive.unlink(missing_ok=True)
        cause = f"what the server sent {error.fault}" if isinstance(error, BadArchive) else printable(str(error))
        raise _LinkFailed(f"Cannot download {archive.name}: {cause}.\n{source.manual_route(download.url)}") from None
    archive.unlink()


def _verify(archive: Path, checksum: str | None) -> None:
    if kind := true_kind(archive):
        raise FetchFailed(f"what the server sent is {kind}")
    if checksum is None:
        log.info("No checksum is known for %s, so only the archive's own integrity is verified.", archive.name)
        return
    algorithm, _, published = checksum.partition(":")
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
    if found != published.lower():
        raise FetchFailed(f"its {algorithm} checksum is {found}, but the published one is {published}")


def fetch(url: str, file: Path) -> None:
    """`file` appears only once all its bytes have come. Until then they are kept in a folder beside it.

    gdown fetches from every host, not only from Google Drive. pooch does not resume, and Camelyon17 is 10.7 GB.
    """
    unfinished = file.with_name(f"{file.name}.unfinished")
    try:
        head = requests.head(url, allow_redirects=True, timeout=TIMEOUT)
        # gdown would join the start of an old file to the end of a new one, so each version has its own folder.
        version = hash_value([url, head.headers.get("ETag"), head.headers.get("Last-Modified")])[:16]
        _download(url, unfinished / version / file.name)
    except requests.HTTPError as error:
        raise FetchFailed(_refusal(error.response.status_code)) from None  # type: ignore[union-attr]
    except gdown.FileURLRetrievalError as error:  # Drive sent a page, which gdown quotes without its status
        says = " ".join(str(error).partition("You may still")[0].split()).rstrip(".")
        raise FetchFailed(says if head.ok else _refusal(head.status_code)) from None
    except (requests.RequestException, gdown.DownloadError) as error:
        cure = f"Repeat the command to go on, or first delete {unfinished} to start again"
        raise FetchFailed(f"the connection failed ({_root_cause(error)}). {cure}") from None
    (unfinished / version / file.name).replace(file)
    shutil.rmtree(unfinished)


def _download(url: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if any(part.stat().st_size for part in file.parent.iterdir()):
        log.info("Resuming the unfinished download.")
    bar = Progress(BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn(), console=console)
    task, last_line = bar.add_task("", total=None), monotonic()

    def progress(done: int, total: int | None) -> None:
        nonlocal last_line
        _require_room(file.parent, done, total or done)
        bar.update(task, completed=done, total=total)
        if not console.is_terminal and monotonic() - last_line > PLAIN_LINE_SECONDS:
            last_line = monotonic()
            log.info("Downloaded %.0f MB%s.", done / 1e6, f" of {total / 1e6:.0f}" if total else "")

    with on_terminal(bar):
        gdown.download(
            url,
            str(file),
            quiet=True,
            use_cookies=False,
            resume=True,
            retries=RETRIES,
            timeout=TIMEOUT,
            progress=progress,
        )


def _require_room(folder: Path, done: int, total: int) -> None:
    if total > MAX_BYTES:
        shutil.rmtree(folder, ignore_errors=True)
        raise FetchFailed(f"it passes the limit of {MAX_BYTES / 1e9:g} GB")
    if total - done > (free := free_bytes(folder)):
        raise UserError(
            f"The download needs {(total - done) / 1e9:.2f} GB more, but its disk has {free / 1e9:.2f} GB free. "
            "Free some space, or set data_root to another disk."
        )


def _refusal(status: int) -> str:
    otherwise = "the fault is its own; try again later" if status >= 500 else "it refuses the request"
    return f"the server answered {status}: {_REFUSALS.get(status, otherwise)}"


def _root_cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def has_the_split(copy: HubCopy, source: Source) -> bool:
    """By the names of its files. False also if the hub cannot be asked."""
    try:
        return holds_the_split({split_in_name(Path(name)) for name in _parquet_names(copy)} - {None}, source)
    except Exception:  # the hub's client raises its own, its HTTP library's and the system's
        return False


def _parquet_names(copy: HubCopy) -> list[str]:
    names = HfApi().list_repo_files(copy.repository, repo_type="dataset", revision=copy.revision)
    return [name for name in names if name.endswith(".parquet")]


def download_copy(copy: HubCopy, source: Source) -> None:
    hub, folder = HfApi(), source.workplace() / "hub"
    page = f"{hub.endpoint}/datasets/{copy.repository}"
    log.info("Downloading the copy at %s, which is not the authors' own.", page)
    try:
        # File by file, since without a connection snapshot_download passes half a download for a whole one.
        for name in _parquet_names(copy):
            hub.hf_hub_download(copy.repository, name, repo_type="dataset", revision=copy.revision, local_dir=folder)
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's
        cause = printable(str(error).strip().partition("\n")[0].rstrip("."))
        raise UserError(
            f"Cannot download {copy.repository}: {cause}.\n"
            f"Get its Parquet files in a browser from {page}, then run:\n  {source.command('import', 'FOLDER')}"
        ) from None
    files = parquet_files(folder)
    if not files:
        raise UserError(f"{page} holds no Parquet files. {source.manual_route()}")
    try:
        import_parquet(files, source)
    except BadArchive:
        shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)
