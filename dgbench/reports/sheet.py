"""A table as every format shows it."""

from dataclasses import dataclass, field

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
