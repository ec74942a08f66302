"""A table as every format shows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from dgbench.reports.display_names import renamer
from dgbench.runs.record import Record


@dataclass
class Entry:
    text: str
    #: A measured mean, which competes for first and second place.
    value: float | None = None
    place: int | None = None
    records: list[Record] = field(default_factory=list)
    #: What stands in a paper's table, if that is less than `text`.
    brief: str | None = None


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
    #: Id → display name, for the formats that are published.
    names: Mapping[str, str] = field(default_factory=dict)
    #: Title and caption as a paper would word them.
    sentences: str = ""

    @property
    def notes_and_commands(self) -> list[str]:
        return [*self.notes, *self.commands]

    def renamed(self, names: Mapping[str, str]) -> Self:
        """With other names in its headings and labels, wherever one stands whole, alone or in a combination."""
        rename = renamer(names)
        lines = [line if line.is_aside else replace(line, label=rename(line.label)) for line in self.lines]
        subject, colon, rest = self.title.partition(": ")
        title = self.title if subject == "Published" else rename(subject) + colon + rest
        return replace(self, title=title, header=list(map(rename, self.header)), lines=lines)

    def displayed(self) -> Self:
        return replace(self, title=self.title.removeprefix("folder ")).renamed(self.names) if self.names else self
