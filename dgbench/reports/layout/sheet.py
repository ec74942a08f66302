"""A table as every format shows it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from dgbench.runs.record import Record


@dataclass
class Entry:
    text: str
    #: A measured mean, which competes for first and second place.
    value: float | None = None
    place: int | None = None
    records: list[Record] = field(default_factory=list)


@dataclass(frozen=True)
class Line:
    label: str
    entries: list[Entry]
    #: Whether it annotates the line above, as a published value does.
    is_aside: bool = False


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    #: The labels' heading, and then one for each entry.
    header: list[str]
    lines: list[Line]
    notes: list[str]
    #: What to run for the missing cells. They are for the author: their paths would name them in a submission.
    commands: list[str] = field(default_factory=list)

    @property
    def notes_and_commands(self) -> list[str]:
        return [*self.notes, *self.commands]

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With other names in its headings and labels, wherever one stands whole, alone or in a combination."""
        if not names:
            return self
        longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        whole_name = re.compile(rf"(?<![^ +])(?:{longest_first})(?![^ +])")

        def rename(text: str) -> str:
            return whole_name.sub(lambda found: names[found[0]], text)

        lines = [replace(line, label=rename(line.label)) for line in self.lines]
        return replace(self, header=list(map(rename, self.header)), lines=lines)
