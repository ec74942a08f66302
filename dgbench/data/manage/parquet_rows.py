"""The rows of Parquet files that hold images, as Hugging Face's `datasets` writes them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from dgbench.common.errors import UserError, listing
from dgbench.data.layouts.class_folders import SPLIT_NAMES
from dgbench.data.layouts.labels import looks_missing
from dgbench.data.layouts.typed_tables import class_label_names
from dgbench.data.manage.archives import BadArchive

_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Row:
    image: bytes
    #: The name that its file had. May be empty.
    file_name: str
    #: The other columns, with names in place of the numbers that stand for them, and None for a missing value.
    cells: dict[str, Any]
    #: The columns whose values are such names.
    named: Collection[str]
    #: For messages.
    place: str

    def required(self, title: str) -> Any:
        if looks_missing(str(self.cells[title])) and (self.cells[title] is None or title not in self.named):
            raise UserError(f"{self.place} has no {title}. Import only files whose rows have one.")
        return self.cells[title]


@dataclass(frozen=True)
class Shard:
    """One file. Two files of a dataset may number the names of a `ClassLabel` differently."""

    path: Path

    @property
    def split(self) -> str | None:
        """From a name like `train-00000-of-00003.parquet`, `pacs_train.parquet` or `train/0000.parquet`."""
        words = [*re.split(r"[-_.]", self.path.name), self.path.parent.name]
        return next((SPLIT_NAMES[word.lower()] for word in words if word.lower() in SPLIT_NAMES), None)

    @property
    def titles(self) -> list[str]:
        with self._opened() as file:
            return file.schema_arrow.names

    def values(self, title: str) -> set[Any]:
        """Those of one column, which is read without the images."""
        with self._opened() as file:
            names = class_label_names(file.schema_arrow.metadata)
            return {self._named(value, title, names) for value in file.read([title]).column(0).unique().to_pylist()}

    def size(self, columns: Sequence[str]) -> tuple[int, int]:
        """Its rows, and their bytes. Refuses a file that lacks images or one of these columns."""
        with self._opened() as file:
            titles = file.schema_arrow.names
            absent = [name for name in columns if name not in titles]
            if absent or _image_column(file.schema_arrow) is None:
                needed = ", ".join([*columns, "image{bytes,path}"])
                raise UserError(
                    f"{self.path} has the columns {listing(titles, 12)}, but needs {needed}. "
                    "If it only lists image files, pass it as dataset.path instead."
                )
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            return file.metadata.num_rows, sum(group.total_byte_size for group in groups)

    def rows(self) -> Iterator[Row]:
        with self._opened() as file:
            image_column, names = _image_column(file.schema_arrow), class_label_names(file.schema_arrow.metadata)
            batches = file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            for number, cells in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                image, place = cells.pop(image_column) or {}, f"{self.path}, row {number},"
                if not image.get("bytes"):
                    raise UserError(f"{place} has no image. Import only files whose rows have one.")
                cells = {title: self._named(value, title, names) for title, value in cells.items()}
                name = str(image.get("path") or cells.get("image_path") or "")
                yield Row(image["bytes"], re.split(r"[/\\]", name)[-1], cells, names.keys(), place)

    def _named(self, value: Any, title: str, names: Mapping[str, Sequence[str]]) -> Any:
        if not names.get(title) or not isinstance(value, int | float):
            return value
        if value == -1 or math.isnan(value):  # Hugging Face's mark for no label, and pandas's
            return None
        if value not in range(len(names[title])):
            raise UserError(f"{self.path} has the {title} {value}, but names only {len(names[title])}. Get it again.")
        return names[title][int(value)]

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
