"""How far a live training has come."""

from dgbench.runs.record import Stored


class Progress(Stored):
    """`progress.json`, which is there only while a process trains, or after it was killed."""

    step: int
    epochs_done: int
    #: None until the first validation, and until the first steps are timed.
    validation: str | None
    seconds_left: float | None
