"""Where the time of a training step and of scoring goes: ResNet-18 with ConstStyle, on generated images, on a CPU.

PyTorch's profiler would mislead: its allocations make the heap grow, and it charges the page faults to the operations.
"""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dgbench.config.composer import Composer
from dgbench.experiments.benchmark import workloads
from dgbench.training.trainer import Trainer

KINDS = {
    "convolution": "convolution",
    "batch_norm": "batch norm",
    "max_pool": "pooling",
    "relu": "ReLU",
    "threshold": "ReLU",
}
STEPS = 6


class Stopwatch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: Counter[str] = Counter()

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        started = perf_counter()
        result = operation(*args, **(kwargs or {}))
        kind = next((kind for word, kind in KINDS.items() if word in str(operation)), "other")
        self.seconds[kind] += perf_counter() - started  # type: ignore[assignment]
        return result


def milliseconds_per_image(work: Callable[[], object], images: int) -> dict[str, float]:
    work()  # grows the heap
    with Stopwatch() as watch:
        work()
    return {kind: round(1000 * seconds / images, 2) for kind, seconds in watch.seconds.most_common()}


def measure(images_dir: Path, precision: str) -> dict[str, object]:
    keys = {"recipe": "conststyle_pacs", "method": "conststyle", "precision": precision, "speed.winograd": False}
    assembly, method = workloads.prepared(
        Composer().settings(workloads.keys_for(images_dir, torch.device("cpu")) | keys)
    )
    trainer = Trainer(method.train(), assembly.sources, assembly.scorer)
    order, images = workloads.batch_order(assembly, method, STEPS), trainer.sources.train
    train = partial(workloads.train, trainer, order, np.random.default_rng(0))
    return {
        "hardware": assembly.runtime.hardware(),
        "training": milliseconds_per_image(train, sum(map(len, order))),
        "scoring": milliseconds_per_image(lambda: trainer.scorer.answers(method, images), len(images)),
    }


def main() -> None:
    with TemporaryDirectory() as folder:
        images = workloads.write_images(Path(folder) / "images", 70, 227)
        print(json.dumps({precision: measure(images, precision) for precision in ("fp32", "bf16")}, indent=1))


if __name__ == "__main__":
    main()
