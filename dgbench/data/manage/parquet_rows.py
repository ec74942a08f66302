"""The rows of Parquet files that hold images, as Hugging Face's `datasets` writes them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from dgbench.data.layouts.class_folders import SPLIT_NAMES
from dgbench.data.manage.archives import BadArchive
from dgbench.errors import UserError, listing

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Row:
    image: bytes
    #: The name that its file had. May be empty.
    file_name: str
    #: The other columns, with names in place of the numbers that stand for them.
    cells: dict[str, Any]


@dataclass(frozen=True)
class Shard:
    path: Path

    @property
    def split(self) -> str | None:
        """From a name like `train-00000-of-00003.parquet`, or `train/0000.parquet`."""
        words = [re.split(r"[-_.]", self.path.name)[0], self.path.parent.name]
        return next((SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES), None)

    def size(self, columns: Sequence[str]) -> tuple[int, int]:
        """Its rows, and their bytes. Refuses a file that lacks images or one of these columns."""
        with self._opened() as file:
            titles = file.schema_arrow.names
            absent = [name for name in columns if name not in titles]
            if absent or _image_column(file.schema_arrow) is None:
                raise UserError(
                    f"{self.path} has the columns {listing(titles, 12)}, but needs {', '.join(columns)} and one of "
                    "images, as image{bytes,path}. If it only lists image files, pass it as dataset.path instead."
                )
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            return file.metadata.num_rows, sum(group.total_byte_size for group in groups)

    def rows(self, columns: Sequence[str]) -> Iterator[Row]:
        with self._opened() as file:
            image_column, names = _image_column(file.schema_arrow), _class_names(file.schema_arrow)
            batches = file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                image = cells.pop(image_column) or {}
                for title in names.keys() & cells.keys():
                    cells[title] = names[title].get(cells[title])  # -1 stands for no label
                lacking = [title for title in columns if cells[title] in (None, "")]
                if lacking or not image.get("bytes"):
                    what = lacking[0] if lacking else "image"
                    raise UserError(f"{self.path}, row {number}, has no {what}. Import only files whose rows have one.")
                name = image.get("path") or cells.get("image_path") or ""
                yield Row(image["bytes"], re.split(r"[/\\]", name)[-1], cells)

    @contextmanager
    def _opened(self) -> Iterator[ParquetFile]:
        try:
            with ParquetFile(self.path, pre_buffer=False, page_checksum_verification=True) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise  # the system's own
            raise BadArchive(self.path, f"is damaged or cut short ({error})", "Download it again.") from None


def _image_column(schema: pa.Schema) -> str | None:
    structs = (field for field in schema if pa.types.is_struct(field.type))
    return next((field.name for field in structs if field.type.get_field_index("bytes") >= 0), None)


def _class_names(schema: pa.Schema) -> dict[str, dict[int, str]]:
    """For each column of the kind `ClassLabel`. Two files of one dataset may number their names differently."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {
        title: dict(enumerate(feature["names"]))
        for title, feature in features.items()
        if isinstance(feature, dict) and "names" in feature
    }
