"""`dgbench data list`."""

from collections.abc import Sequence

from dgbench.common.text import show, table
from dgbench.data.manage.source import Source
from dgbench.data.manage.status import status_of

#: Readers notice an absent dataset or domain at once, and then spend their time on listing files.
SECONDS_PER_DATASET = 2.0


def list_datasets(sources: Sequence[Source]) -> None:
    rows = [("dataset", "state", "how to get it", "title")]
    details = []
    for source in sources:
        if not source.published and source.settings.path is None:
            rows.append((source.name, "-", "-", source.about.title))
            continue
        status = status_of(source, SECONDS_PER_DATASET)
        rows.append((source.name, status.state, "download" if source.about.downloads else "import", source.about.title))
        if status.state != "absent":
            details.append(f"{source.name}: {status.detail}")
    show(f"Data root: {sources[0].data_root.absolute()}\n")
    show(table(rows, numbers=False))
    if details:
        show("\n" + "\n".join(details))
    show("\n`dgbench data download NAME` fetches a dataset or says where to. `dgbench data check NAME` reads it all.")
