"""`dgbench data download`, from a copy on Hugging Face."""

import logging
import shutil

from huggingface_hub import HfApi

from dgbench.data.manage.archives import BadArchive
from dgbench.data.manage.importing import workplace
from dgbench.data.manage.parquet_import import import_parquet, parquet_files
from dgbench.data.manage.source import Source
from dgbench.errors import UserError
from dgbench.plain_text import printable
from dgbench.settings import HubCopy

log = logging.getLogger(__name__)


def download_copy(copy: HubCopy, source: Source) -> None:
    hub, folder = HfApi(), workplace(source) / "hub"
    page = f"{hub.endpoint}/datasets/{copy.repository}"
    log.info("Downloading the copy at %s, which is not the authors' own.", page)
    try:
        # File by file, since without a connection snapshot_download passes half a download for a whole one.
        for name in hub.list_repo_files(copy.repository, repo_type="dataset", revision=copy.revision):
            if name.endswith(".parquet"):
                hub.hf_hub_download(
                    copy.repository, name, repo_type="dataset", revision=copy.revision, local_dir=folder
                )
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
