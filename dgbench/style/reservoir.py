"""A bounded store for ConstStyle's style vectors."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from dgbench.common.devices import to_device


class Reservoir:
    """Keeps every labelled row up to `capacity`, and from then on a uniform sample of all that it was given.

    The rows stay on the device they came from. The counting is done on the host, so adding never waits.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def __len__(self) -> int:
        return min(self.seen, self.capacity)

    def clear(self) -> None:
        self.seen = 0
        self.rows = torch.empty(0, 0)
        self.labels = torch.empty(0, dtype=torch.int64)

    def add(self, rows: Tensor, labels: Tensor) -> None:
        self._make_room(rows)
        end = self.seen + len(rows)
        if end <= self.capacity:
            self.rows[self.seen : end] = rows
            self.labels[self.seen : end] = labels
        else:
            slots, chosen = to_device(self._choose_slots(end), rows.device, torch.int64)
            self.rows.index_copy_(0, slots, rows[chosen].to(self.rows.dtype))
            self.labels.index_copy_(0, slots, labels[chosen])
        self.seen = end

    def contents(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows, in float64, and their labels on the host."""
        return self.rows[: len(self)].cpu().double().numpy(), self.labels[: len(self)].cpu().numpy()

    def state(self) -> dict[str, Tensor]:
        return {"rows": self.rows[: len(self)], "labels": self.labels[: len(self)], "seen": torch.tensor(self.seen)}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        self.clear()
        if len(state["rows"]):
            self.add(state["rows"], state["labels"])
        self.seen = int(state["seen"])

    def _make_room(self, rows: Tensor) -> None:
        # Tensors made in inference mode could not be written to outside it.
        with torch.inference_mode(False):
            if self.seen == 0:
                self.rows = rows.new_empty(self.capacity, rows.shape[1])
                self.labels = rows.new_empty(self.capacity, dtype=torch.int64)
            elif self.rows.device != rows.device:
                self.rows, self.labels = self.rows.to(rows.device, rows.dtype), self.labels.to(rows.device)

    def _choose_slots(self, end: int) -> np.ndarray:
        """Return the slots to overwrite, and under them which row of the batch goes to each."""
        # Follows torch.manual_seed without advancing torch's generator: collecting never changes training.
        rng = np.random.default_rng([torch.initial_seed(), self.seen])
        arrivals = np.arange(self.seen, end)
        slots = np.where(arrivals < self.capacity, arrivals, rng.integers(arrivals + 1))
        # Of two rows with one slot the later wins; index_copy_ would leave that to chance.
        winners = {slot: row for row, slot in enumerate(slots.tolist()) if slot < self.capacity}
        return np.array([list(winners), list(winners.values())], dtype=np.int64)
