"""Faults that stop a new training. A run that an earlier version trained in spite of one must still load."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dgbench.common.errors import UserError

_is_waived: ContextVar[bool] = ContextVar("is_waived", default=False)


def object_to_training(message: str) -> None:
    if not _is_waived.get():
        raise UserError(message)


@contextmanager
def objections_waived(is_waived: bool) -> Iterator[None]:
    token = _is_waived.set(is_waived)
    try:
        yield
    finally:
        _is_waived.reset(token)
