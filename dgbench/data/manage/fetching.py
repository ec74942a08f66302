"""One file over HTTP, in as many sittings as it takes.

gdown fetches from every host, not only from Google Drive. pooch does not resume: after a break it keeps nothing
and asks for the whole file again, which for Camelyon17 is 10.7 GB.
"""

import logging
import shutil
from pathlib import Path
from time import monotonic

import gdown
import requests
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from dgbench.common.console import PLAIN_LINE_SECONDS, console, on_terminal
from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_value
from dgbench.data.manage.archives import MAX_BYTES
from dgbench.data.manage.importing import free_bytes

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
_REFUSALS = {
    401: "it wants a login",
    403: "it refuses access, or the link's quota is spent",
    404: "the file is no longer there",
    429: "it has had too many requests; try again later",
}


class FetchFailed(Exception):
    """The message is the cause, without the address."""


def fetch(url: str, file: Path) -> None:
    """`file` appears only once all its bytes have come. Until then they are kept in a folder beside it."""
    unfinished = file.with_name(f"{file.name}.unfinished")
    try:
        head = requests.head(url, allow_redirects=True, timeout=TIMEOUT_SECONDS)
        # gdown would join the start of an old file to the end of a new one, so each version has its own folder.
        version = hash_value([url, head.headers.get("ETag"), head.headers.get("Last-Modified")])[:16]
        _download(url, unfinished / version / file.name)
    except requests.HTTPError as error:
        raise FetchFailed(_refusal(error.response.status_code)) from None  # type: ignore[union-attr]
    except gdown.FileURLRetrievalError as error:  # Drive sent a page, which gdown quotes without its status
        says = " ".join(str(error).partition("You may still")[0].split()).rstrip(".")
        raise FetchFailed(says if head.ok else _refusal(head.status_code)) from None
    except (requests.RequestException, gdown.DownloadError) as error:
        raise FetchFailed(f"the connection failed ({_root_cause(error)}). Repeat the command to go on") from None
    (unfinished / version / file.name).replace(file)
    shutil.rmtree(unfinished)


def _download(url: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    resumes = any(part.stat().st_size for part in file.parent.iterdir())
    if resumes:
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

    try:
        with on_terminal(bar):
            gdown.download(
                url, str(file), quiet=True, resume=True, use_cookies=False, timeout=TIMEOUT_SECONDS, progress=progress
            )
    except gdown.DownloadError as error:
        if not resumes or "requested byte range" not in str(error):  # that failure has no class of its own
            raise
        log.info("The server cannot resume, so the download starts again.")
        shutil.rmtree(file.parent)
        _download(url, file)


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
