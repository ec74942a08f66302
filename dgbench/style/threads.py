"""Keeps the host's linear algebra from fighting over cores."""

from contextlib import AbstractContextManager
from typing import Any


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold every BLAS loaded so far to one thread for the block.

    NumPy and SciPy each bring their own, whose idle threads spin on the cores that the other needs. At
    ConstStyle's sizes one thread was the faster on two cores, and three times so beside other work.
    """
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, user_api="blas")
