"""Checks of the layers' arguments. Each returns the value it accepts."""

import math
from collections.abc import Sequence
from numbers import Integral, Real


def fraction(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} is {value!r}; give a number from 0 to 1.")
    return float(value)


def positive(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; give a finite number above 0.")
    return float(value)


def count(name: str, value: int) -> int:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} is {value!r}; give a whole number of at least 1.")
    return int(value)


def choice(name: str, value: str, options: Sequence[str]) -> str:
    if value not in options:
        raise ValueError(f"{name} is {value!r}; choose from {', '.join(map(repr, options))}.")
    return value
