"""Random search: DomainBed's draws, from the ranges that a recipe and a method declare, and an experiment's trials."""

import math
from collections.abc import Mapping
from random import Random
from typing import Annotated, Any, Literal, Self

from numpy.random import RandomState
from pydantic import Field, model_validator

from dgbench.common.hashing import seed_hash
from dgbench.common.settings import Positive, Section

#: The published version takes all keys from one generator, in order. Later ones give each key its own.
Version = Literal["published", "master"]


class Range(Section):
    """`log10: [a, b]` is 10 to a power that is uniform from a to b."""

    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    uniform: tuple[float, float] | None = None
    log10: tuple[float, float] | None = None
    log2: tuple[float, float] | None = None
    #: Whether to round down.
    whole: bool = False
    #: DomainBed's name for the key, from which its later versions seed the draw.
    name: str | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(each is not None for each in (self.choice, self.uniform, self.log10, self.log2)) != 1:
            raise ValueError("give one of choice, uniform, log10 and log2")
        return self

    def draw(self, random: RandomState) -> Any:
        if self.choice:
            return self.choice[random.choice(len(self.choice))]
        value = float(random.uniform(*(self.uniform or self.log10 or self.log2 or ())))
        value = 10**value if self.log10 else 2**value if self.log2 else value
        return int(value) if self.whole else value


def drawn(ranges: Mapping[str, Range], draw: int, trial: int, version: Version) -> dict[str, Any]:
    """By dotted key."""
    seed = seed_hash(draw, trial)
    shared = RandomState(seed)

    def generator(key: str) -> RandomState:
        name = ranges[key].name or key.rpartition(".")[2]
        return shared if version == "published" else RandomState(seed_hash(seed, name))

    return {key: each.draw(generator(key)) for key, each in ranges.items()}


class Distribution(Section):
    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    uniform: tuple[float, float] | None = None
    log_uniform: tuple[Positive, Positive] | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(each is not None for each in (self.choice, self.uniform, self.log_uniform)) != 1:
            raise ValueError("give one of choice, uniform and log_uniform")
        return self

    def draw(self, key: str, trial: int) -> Any:
        """It depends on the key and the trial alone, so methods that search one key try the same values."""
        share = Random(f"{key} {trial}").random()
        if self.choice:
            return self.choice[int(share * len(self.choice))]
        if self.uniform:
            low, high = self.uniform
            return float(f"{low + share * (high - low):.3g}")
        low, high = map(math.log, self.log_uniform or ())
        return float(f"{math.exp(low + share * (high - low)):.3g}")
