"""`on_evaluation`, as a tracker."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dgbench.common.process import random_state_kept, torch_defaults
from dgbench.runs.record import Epoch
from dgbench.training.plan import Run
from dgbench.training.tracking.base import Tracker

OnEvaluation = Callable[[dict[str, Any]], Any]


class CallbackTracker(Tracker):
    def __init__(self, callback: OnEvaluation, run: Run) -> None:
        self._callback, self._run_id = callback, run.id

    def evaluated(self, line: Epoch) -> bool:
        # Under eval.oracle a line holds the held-out domain's scores, which must decide nothing.
        on_sources = {key: value for key, value in line.items() if not key.startswith("target_")}
        with random_state_kept(), torch_defaults():  # what it draws or switches off must not change the run
            answer = self._callback({"run_id": self._run_id, **on_sources})
        return isinstance(answer, bool | np.bool_) and bool(answer)  # not the count that a file's write returns
