"""`dgbench data download`."""

import hashlib
import logging
from pathlib import Path

from dgbench.common.errors import UserError
from dgbench.common.files import locked
from dgbench.common.settings import Download
from dgbench.common.text import printable, show
from dgbench.data.manage.archives import BadArchive, web_page_title
from dgbench.data.manage.fetching import FetchFailed, fetch
from dgbench.data.manage.hub_download import download_copy, has_the_split
from dgbench.data.manage.importing import AlreadyThere, import_archive, is_imported, workplace
from dgbench.data.manage.source import Source
from dgbench.data.manage.status import status_of

log = logging.getLogger(__name__)

_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")
_SECONDS_TO_LOOK = 30.0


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
    with locked(workplace(source) / "download.lock", f"the download of {source.name}"):
        if about.downloads and origin != "hub":
            try:
                _download_archives(source)
            except _LinkFailed as error:
                if copy is None:
                    raise
                if not has_the_split(copy, source):
                    raise UserError(
                        f"{error}\nThe copy {copy.repository} is not known to hold the official split, without which "
                        "scores do not compare with published ones. To take it all the same, add from=hub."
                    ) from None
                log.warning("%s", error)
            else:
                return
        if copy is not None:
            download_copy(copy, source)


def _download_archives(source: Source) -> None:
    for download in source.about.downloads:
        archive = workplace(source) / Path(download.file).name
        if is_imported(source, archive.name):
            log.info("%s is already imported. To get it afresh, move %s away.", archive.name, source.folder)
        else:
            _download_and_import(download, archive, source)


def _download_and_import(download: Download, archive: Path, source: Source) -> None:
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
    if (title := web_page_title(archive)) is not None:
        says = f', which says "{title}"' if title else ""
        raise FetchFailed(f"the server sent a web page instead of the file{says}")
    if checksum is None:
        log.info("No checksum is known for %s, so only the archive's own integrity is verified.", archive.name)
        return
    algorithm, _, published = checksum.partition(":")
    with archive.open("rb") as file:
        found = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()
    if found != published.lower():
        raise FetchFailed(f"its {algorithm} checksum is {found}, but the published one is {published}")
