"""`dgbench data download`, from a copy on Hugging Face."""

import logging
import shutil
from pathlib import Path

from huggingface_hub import HfApi

from dgbench.common.errors import UserError
from dgbench.common.settings import HubCopy
from dgbench.common.text import printable
from dgbench.data.manage.archives import BadArchive
from dgbench.data.manage.importing import workplace
from dgbench.data.manage.parquet_import import holds_the_split, import_parquet, parquet_files
from dgbench.data.manage.parquet_rows import Shard
from dgbench.data.manage.source import Source

log = logging.getLogger(__name__)


def has_the_split(copy: HubCopy, source: Source) -> bool:
    """By the names of its files. False also if the hub cannot be asked."""
    try:
        return holds_the_split({Shard(Path(name)).split for name in _parquet_names(copy)} - {None}, source)
    except Exception:  # the hub's client raises its own, its HTTP library's and the system's
        return False


def _parquet_names(copy: HubCopy) -> list[str]:
    names = HfApi().list_repo_files(copy.repository, repo_type="dataset", revision=copy.revision)
    return [name for name in names if name.endswith(".parquet")]


def download_copy(copy: HubCopy, source: Source) -> None:
    hub, folder = HfApi(), workplace(source) / "hub"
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
