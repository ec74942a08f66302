"""Runs the checks on one method."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dgbench.common.errors import UserError, suggest
from dgbench.common.settings import MethodSettings
from dgbench.experiments.conformance.checks import CHECKS, NEED_REPEATABLE_RUNS
from dgbench.experiments.conformance.subject import CheckFailed, Subject


@dataclass(frozen=True)
class Outcome:
    check: str
    error: Exception | None

    def __str__(self) -> str:
        if self.error is None:
            return f"passed  {self.check}"
        kind = "" if isinstance(self.error, CheckFailed) else f"{type(self.error).__name__}: "
        return f"FAILED  {self.check}: {kind}{self.error}"


def run_checks(method: MethodSettings, only: Sequence[str] | None = None) -> Iterator[Outcome]:
    """A mistake in the method's config is raised, and not counted as a failure."""
    if unknown := [name for name in only or () if name not in CHECKS]:
        raise UserError(f"There is no check {unknown[0]}. {suggest(unknown[0], CHECKS)}")
    repeatable = True
    with TemporaryDirectory(prefix="dgbench-check-") as folder:
        subject = Subject(method, Path(folder))
        for name in (each for each in CHECKS if not only or each in only):
            error = None
            try:
                if name in NEED_REPEATABLE_RUNS and not repeatable:
                    raise CheckFailed("This cannot be told until repeats_under_a_seed passes.")
                with _without_progress():
                    CHECKS[name](subject)
            except UserError:
                raise
            except Exception as failure:
                error = failure
                repeatable &= name != "repeats_under_a_seed"
            yield Outcome(name, error)


@contextmanager
def _without_progress() -> Iterator[None]:
    logger = logging.getLogger("dgbench")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
