"""A task of one's own: a direction in degrees, where 359 lies next to 0. The network gives its cosine and sine."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from dgbench.tasks import Answers, DatasetSettings, Domain, ImageSet, Numbers, Task


class Angle(Task):
    title = "directions"
    label_kind = "row"
    label_column = "label"

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]:
        read = []
        for domain in domains:
            radians = np.radians(self.cells(domain).texts[:, 0].astype(float))
            arrows = np.column_stack([np.cos(radians), np.sin(radians)])
            read.append(replace(domain, annotations=Numbers(("cos", "sin"), arrows)))
        return read

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        return ["cos", "sin"]

    def image_losses(self, logits: Tensor, labels: Tensor, class_weights: Tensor | None, smoothing: float) -> Tensor:
        return (logits - labels).square().sum(1)

    def metrics(
        self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None
    ) -> dict[str, float | None]:
        return {"degrees_off": self.loss(answers, images)}

    def loss(self, answers: Answers, images: ImageSet) -> float:
        return float(np.abs((degrees(answers) - degrees(images.annotations()) + 180) % 360 - 180).mean())

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        return 90, "guessing"

    def columns(self, classes: Sequence[str]) -> list[str]:
        return ["degrees"]

    def row(self, answer: Answers, classes: Sequence[str]) -> list[str]:
        return [f"{degrees(answer):.1f}"]


def degrees(arrows: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(arrows[..., 1], arrows[..., 0])) % 360
