"""Solves for a probe's head: the least loss on cached features, with a pull toward zero or CLIP's own head."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from dgbench.data.image_set import ImageSet
from dgbench.runs.selection_rules import merit_under
from dgbench.tasks import Answers
from dgbench.training.scoring import Scorer
from dgbench.training.sources import Sources

#: The strengths of the pull that are tried, strongest first, as shares of the features' variance.
_PATH = 10.0 ** np.arange(0, -7.5, -0.5)
#: The path ends after so many strengths without a better score or a lower loss.
_PATIENCE = 3
_MOST_FOLDS = 5
_MOST_IMAGES_TO_CHOOSE = 20_000
#: Of the largest entry of the gradient, in coordinates in which the curvature is about 1.
_TOLERANCE = 1e-4
_MOST_ITERATIONS = 500
#: The loss's usual second derivative by a logit. A wrong guess only slows the solver.
_CURVATURE = 0.03


@dataclass(frozen=True)
class Head:
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias


class HeadSolver:
    """It minimises the mean loss + strength / 2 × |weight − anchor|², and sees the sources alone."""

    def __init__(self, sources: Sources, scorer: Scorer, classes: Sequence[str], anchor: Tensor | None) -> None:
        self.train, self.val, self.scorer, self.settings = sources.train, sources.val, scorer, sources.settings
        self.anchor, self.outputs = anchor, len(classes)
        weights = sources.class_weights(classes)
        self.class_weights = None if weights is None else torch.tensor(weights, dtype=torch.float64)
        self.variance = float(_features(self.train.at_most(_MOST_IMAGES_TO_CHOOSE)).var(0, correction=0).sum()) or 1.0

    def strength(self) -> float:
        """Chosen by holding out each source in turn, since validation within the sources hardly tells them apart."""
        if self.settings.zero_shot:
            return 0.0
        if not self.settings.final_weight_decay:
            return self.settings.weight_decay
        folds = self.folds()
        strengths, merits, losses = self.variance * _PATH, [], []
        for scores, loss in self._scored_path(
            folds or [(self.train.at_most(_MOST_IMAGES_TO_CHOOSE), self.val)], strengths
        ):
            merits.append(merit_under(self.scorer.settings, scores, loss))
            losses.append(loss)
            if (
                min(len(merits) - 1 - merits.index(max(merits)), len(losses) - 1 - losses.index(min(losses)))
                >= _PATIENCE
            ):
                break
        if folds or self.scorer.settings.lower_is_better:
            return float(strengths[merits.index(max(merits))])
        # One source says little of another. So it takes the strongest pull that is within one standard error.
        best = max(merits)[0] / 100
        least = 100 * (best - np.sqrt(best * (1 - best) / len(self.val)))
        return float(
            next(strength for strength, merit in zip(strengths, merits, strict=False) if merit[0] >= least - 1e-9)
        )

    def solved(self, strength: float, images: ImageSet | None = None) -> Head:
        """On these images, or else on all that train."""
        return next(self._path(self.train if images is None else images, [strength]))

    def answers(self, head: Head, images: ImageSet) -> Answers:
        return self.scorer.task.output(head, _features(images)).numpy()  # type: ignore[arg-type]

    def folds(self) -> list[tuple[ImageSet, ImageSet]]:
        """Pairs of images to train on, and a source's to score. Many sources are held out a few at a time."""
        images, folds = self.train.at_most(_MOST_IMAGES_TO_CHOOSE), []
        places, groups = np.unique(images.domains, return_inverse=True)[1] % _MOST_FOLDS, images.column("groups")
        for place in np.unique(places):
            rest = images.take(places != place)
            is_new = (places == place) & ~np.isin(groups, groups[(places != place) & (groups != 0)])
            if self.scorer.task.names_one_class:  # the model will know every class, so a fold must know those it meets
                is_new &= np.isin(images.labels, rest.labels) & (len(np.unique(rest.labels)) > 1)
            if len(rest) and is_new.any():
                folds.append((rest, images.take(is_new)))
        return folds if len(folds) > 1 else []

    def _scored_path(
        self, folds: Sequence[tuple[ImageSet, ImageSet]], strengths: Sequence[float] | np.ndarray
    ) -> Iterator[tuple[float, float]]:
        """The mean score and loss over the folds."""
        task, metric = self.scorer.task, self.scorer.settings.eval.metric
        for heads in zip(*(self._path(train, strengths) for train, _ in folds), strict=True):
            answers = [(self.answers(head, scored), scored) for head, (_, scored) in zip(heads, folds, strict=True)]
            yield (
                fmean(task.metrics(*each, [metric])[metric] or 0 for each in answers),
                fmean(task.loss(*each) for each in answers),
            )

    def _path(self, images: ImageSet, strengths: Sequence[float] | np.ndarray) -> Iterator[Head]:
        """Each starts from the one before. It works along the features' principal axes, where L-BFGS is quick."""
        features = _features(images)
        anchor = torch.zeros(self.outputs, features.shape[1]) if self.anchor is None else self.anchor
        if self.settings.zero_shot:
            yield Head(anchor, torch.zeros(self.outputs))
            return
        mean = features.mean(0)
        variances, axes = torch.linalg.eigh(((features - mean).T @ (features - mean)).double() / len(features))
        # The bias is the weight of one more feature. A pull toward zero spares it, as in scikit-learn.
        turned = torch.cat([(features - mean) @ axes.float(), torch.full((len(features), 1), self.variance**0.5)], 1)
        variances = torch.cat([variances.clamp(min=0), torch.tensor([self.variance])])
        is_pulled = torch.ones_like(variances)
        is_pulled[-1] = self.anchor is not None
        start, shares = (features @ anchor.T).double(), self._shares(images)
        labels = torch.from_numpy(self.scorer.task.training_labels(images, np.arange(len(images))))
        change = torch.zeros(self.outputs, len(variances), dtype=torch.float64)

        def objective(change: Tensor, strength: float) -> Tensor:
            logits = start + (turned @ change.float().T).double()
            losses = self.scorer.task.image_losses(logits, labels, self.class_weights, self.settings.label_smoothing)
            return losses @ shares + strength / 2 * (change.square() * is_pulled).sum()

        for strength in strengths:
            scale = (_CURVATURE * variances + strength * is_pulled + 1e-9 * self.variance).rsqrt()
            change = _minimised(lambda scaled: objective(scaled * scale, strength), change / scale) * scale  # noqa: B023
            weight = (change[:, :-1] @ axes.T).float()
            yield Head(anchor + weight, (change[:, -1] * self.variance**0.5).float() - weight @ mean)

    def _shares(self, images: ImageSet) -> Tensor:
        """Each image's share of the loss. Under `train.balance`, each class or domain has an equal one."""
        groups = {"none": np.zeros(len(images)), "class": images.labels, "domain": images.domains}
        groups["both"] = images.domains * self.outputs + images.labels
        _, members, sizes = np.unique(groups[self.settings.balance], return_inverse=True, return_counts=True)
        return torch.from_numpy(1 / sizes[members] / len(sizes))


@torch.enable_grad()
def _minimised(function: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    point = start.clone().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [point], max_iter=_MOST_ITERATIONS, tolerance_grad=_TOLERANCE, history_size=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimiser.zero_grad()
        value = function(point)
        value.backward()
        return value.detach()

    optimiser.step(closure)
    return point.detach()


def _features(images: ImageSet) -> Tensor:
    return torch.from_numpy(images.gather(np.arange(len(images))))
