"""Labels that are more than one class for each image. A reader gives `Cells`, of which the task makes what it needs."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dgbench.common.hashing import hash_value
from dgbench.data.images import Indices
from dgbench.data.names import class_numbers


class Annotations(ABC):
    """Those of one domain, in the order of its images."""

    #: Of the columns, or of a mask's classes.
    names: tuple[str, ...]

    @abstractmethod
    def __getitem__(self, row: int) -> np.ndarray: ...

    @abstractmethod
    def take(self, indices: Indices) -> "Annotations": ...

    @abstractmethod
    def content_hash(self) -> str: ...

    def among(self, names: Sequence[str]) -> "Annotations":
        """The same, numbered as a run's outputs are."""
        return self


@dataclass(frozen=True)
class Cells(Annotations):
    """A table's label columns, as they are written."""

    names: tuple[str, ...]
    #: Images × columns.
    texts: np.ndarray
    #: Where the paths among them start.
    root: Path

    def __getitem__(self, row: int) -> np.ndarray:
        return self.texts[row]

    def take(self, indices: Indices) -> "Cells":
        return replace(self, texts=self.texts[indices])

    def content_hash(self) -> str:
        return hash_value([self.names, self.texts.tolist()])


@dataclass(frozen=True)
class Numbers(Annotations):
    names: tuple[str, ...]
    #: Images × names, in float64. NaN is unknown.
    values: np.ndarray
    #: What each image has under any other name, if that is known.
    otherwise: np.ndarray | None = None

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[row]

    def take(self, indices: Indices) -> "Numbers":
        return Numbers(self.names, self.values[indices], None if self.otherwise is None else self.otherwise[indices])

    def content_hash(self) -> str:
        return hash_value([self.names, hashlib.sha256(self.values.astype("<f8").tobytes()).hexdigest()])

    def among(self, names: Sequence[str]) -> "Numbers":
        others = np.full(len(self.values), np.nan) if self.otherwise is None else self.otherwise
        with_others = np.column_stack([self.values, others])
        return replace(self, names=tuple(names), values=with_others[:, class_numbers(names, self.names)])
