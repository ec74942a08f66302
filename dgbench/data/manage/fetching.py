"""One file over HTTP, in as many sittings as it takes."""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import monotonic

import requests
import urllib3
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from dgbench import __version__
from dgbench.console import PLAIN_LINE_SECONDS, console, on_terminal
from dgbench.data.manage.archives import MAX_BYTES, is_web_page
from dgbench.data.manage.importing import free_bytes
from dgbench.data.manage.web_page import WebPage
from dgbench.errors import UserError
from dgbench.files import write_atomically

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 64 << 10
_MAX_PAGE_BYTES = 1 << 20
_MAX_CONFIRMATIONS = 2
# Uncompressed, so that lengths and ranges count the file's own bytes.
_HEADERS = {"Accept-Encoding": "identity", "User-Agent": f"dgbench/{__version__}"}


class FetchFailed(Exception):
    """The message is the cause, without the address."""


@dataclass(frozen=True)
class _Answer:
    #: As asked for, before any redirect, whose target may work only once.
    url: str
    response: requests.Response
    chunks: Iterator[bytes]

    @property
    def length(self) -> int | None:
        stated = self.response.headers.get("Content-Length", "")
        return int(stated) if stated.isdecimal() else None


def fetch(url: str, file: Path) -> None:
    """`file` appears only once all its bytes have come. Until then they are kept beside it."""
    partial, note = file.with_name(f"{file.name}.partial"), file.with_name(f"{file.name}.version")
    with requests.Session() as session:
        session.headers.update(_HEADERS)
        try:
            answer = _ask_for_file(session, url)
            total = answer.length
            version = json.dumps([url, total, *map(answer.response.headers.get, ("ETag", "Last-Modified"))])
            if not (total and partial.is_file() and note.is_file() and note.read_text() == version):
                partial.write_bytes(b"")
                write_atomically(note, version)
            _receive(session, answer, partial)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise FetchFailed(f"the connection failed ({_root_cause(error)})") from None
    partial.replace(file)
    note.unlink()


def _ask_for_file(session: requests.Session, url: str) -> _Answer:
    for _ in range(_MAX_CONFIRMATIONS + 1):
        response = _get(session, url, {})
        # Told by its content: servers label archives as HTML, and pages as anything.
        start = response.raw.read(_MAX_PAGE_BYTES // 16, decode_content=False)
        is_compressed_page = "Content-Encoding" in response.headers and "html" in response.headers.get(
            "Content-Type", ""
        )
        if is_compressed_page:
            response.close()
            raise FetchFailed("the server sent a web page instead of the file")
        if not is_web_page(start):
            return _Answer(url, response, chain([start], _chunks(response)))
        with response:
            page = WebPage(start + response.raw.read(_MAX_PAGE_BYTES, decode_content=False))
        if (confirmation := page.confirmation(response.url)) is None:
            break
        url = confirmation
    says = f', which says "{page.message}"' if page.message else ""
    raise FetchFailed(f"the server sent a web page instead of the file{says}")


def _receive(session: requests.Session, answer: _Answer, partial: Path) -> None:
    total, done, chunks = answer.length, partial.stat().st_size, answer.chunks
    with answer.response:
        _require_room(partial, total or 0, done)
        if done and done != total:
            answer.response.close()
            response = _get(session, answer.url, {"Range": f"bytes={done}-"})
            chunks = _chunks(response)
            if response.status_code != requests.codes.partial_content:
                log.info("The server cannot resume, so the download starts again.")
                done = 0
            elif response.headers.get("Content-Range", "").startswith(f"bytes {done}-"):
                log.info("Resuming after %s.", _megabytes(done))
            else:
                partial.unlink()
                raise FetchFailed("the server sent another part than was asked for; repeat the command to start again")
        if not done or done != total:
            _append(chunks, partial, done, total)


def _append(chunks: Iterator[bytes], partial: Path, done: int, total: int | None) -> None:
    bar = Progress(BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn(), console=console)
    task = bar.add_task("", total=total, completed=done)
    of_total = f" of {_megabytes(total)}" if total else ""
    last_line, cause = monotonic(), None
    with partial.open("ab") as file, on_terminal(bar):
        file.truncate(done)
        try:
            for chunk in chunks:
                done += file.write(chunk)
                bar.update(task, completed=done)
                if done > MAX_BYTES:
                    _require_room(partial, done, done)
                if not console.is_terminal and monotonic() - last_line > PLAIN_LINE_SECONDS:
                    last_line = monotonic()
                    log.info("Downloaded %s%s.", _megabytes(done), of_total)
        except urllib3.exceptions.HTTPError as error:
            cause = "stalled" if isinstance(error, urllib3.exceptions.TimeoutError) else "broke"
    if cause or total not in (None, done):
        again = "go on from there" if total else "try again"
        raise FetchFailed(
            f"the connection {cause or 'ended'} after {_megabytes(done)}{of_total}. Repeat the command to {again}"
        )


def _get(session: requests.Session, url: str, headers: dict[str, str]) -> requests.Response:
    response = session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    if response.ok:
        return response
    response.close()
    code = response.status_code
    meanings = {
        401: "it wants a login",
        403: "it refuses access, or the link's quota is spent",
        404: "the file is no longer there",
        429: "it has had too many requests; try again later",
    }
    meaning = meanings.get(code, "the fault is its own; try again later" if code >= 500 else "it refuses the request")
    raise FetchFailed(f"the server answered {code}: {meaning}")


def _chunks(response: requests.Response) -> Iterator[bytes]:
    # Not decoded: some servers call a .tar.gz a gzip-encoded .tar, and the checksum is of the former.
    with response:
        while chunk := response.raw.read(_CHUNK_BYTES, decode_content=False):
            yield chunk


def _require_room(partial: Path, total: int, done: int) -> None:
    if total > MAX_BYTES:
        partial.unlink()
        raise FetchFailed(f"it passes the limit of {MAX_BYTES / 1e9:g} GB")
    if total - done > (free := free_bytes(partial.parent)):
        raise UserError(
            f"The download needs {(total - done) / 1e9:.2f} GB, but {partial.parent} has {free / 1e9:.2f} GB free. "
            "Free some space, or set data_root to another disk."
        )


def _root_cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"
