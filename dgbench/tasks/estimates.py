"""A classifier's accuracy on images without labels, from its logits alone.

No one way suits every model, so the way is chosen on sources that the model's twins were not trained on.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from dgbench.data.images import Indices
from dgbench.tasks.base import Answers
from dgbench.tasks.metrics import fit_temperature, probabilities_of

#: The logits and labels of a domain, from a model that was trained on the others.
HeldOut = tuple[Answers, Indices]
#: confidence: its mean. threshold: the share of images that are surer than one (ATC, Garg et al., ICLR 2022).
#: transport: the same, after the images are shared out among the classes as in the sources (COTT, Lu et al., 2023).
Way = Literal["confidence", "threshold", "transport"]

#: With fewer images, the luck of the sample is over ten points.
LEAST_IMAGES = 30
_MOST_TRANSPORTED = 1000


class Estimator(BaseModel):
    way: Way
    temperature: float
    threshold: float
    class_shares: list[float]
    #: In points: how far it was off, on average, on a held-out source that it was not fitted to.
    error: float = 0.0
    domains: int = 0

    @classmethod
    def chosen(cls, held_out: Sequence[HeldOut]) -> Self | None:
        """None unless there are two domains, to fit it on one and measure it on the other."""
        if len(held_out := [each for each in held_out if len(each[1]) >= LEAST_IMAGES]) < 2:
            return None

        def error(way: Way) -> float:
            rests = ([*held_out[:place], *held_out[place + 1 :]] for place in range(len(held_out)))
            return fmean(
                abs(cls._fitted(way, rest)._of(own[0]) - _accuracy(own))
                for rest, own in zip(rests, held_out, strict=True)
            )

        errors = {way: error(way) for way in get_args(Way)}
        best = min(errors, key=errors.__getitem__)
        return cls._fitted(best, held_out).model_copy(update={"error": errors[best], "domains": len(held_out)})

    def accuracy(self, logits: Answers) -> float | None:
        """In percent. None for too few images."""
        return self._of(logits) if len(logits) >= max(LEAST_IMAGES, 2 * logits.shape[1]) else None

    @classmethod
    def _fitted(cls, way: Way, held_out: Sequence[HeldOut]) -> Self:
        classes = held_out[0][0].shape[1]
        shares = np.mean([np.bincount(labels, minlength=classes) / len(labels) for _, labels in held_out], axis=0)
        temperature = fit_temperature(*(np.concatenate(each) for each in zip(*held_out, strict=True)))
        fitted = cls(way=way, temperature=temperature, threshold=0, class_shares=shares.tolist())
        # So that, on average, as many images lie above it as are right.
        sureness = [fitted._sureness(logits) for logits, _ in held_out]
        weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in sureness])
        wrong = 1 - fmean(map(_accuracy, held_out)) / 100
        fitted.threshold = float(np.quantile(np.concatenate(sureness), wrong, weights=weights, method="inverted_cdf"))
        return fitted

    def _of(self, logits: Answers) -> float:
        sureness = self._sureness(logits)
        return 100 * float(np.mean(sureness if self.way == "confidence" else sureness >= self.threshold))

    def _sureness(self, logits: Answers) -> NDArray[np.float32]:
        """Each image's probability of its likeliest class, or of the class that it is shared out to."""
        probabilities = probabilities_of(logits / np.float32(self.temperature))
        if self.way != "transport":
            return probabilities.max(1)
        from scipy.optimize import linear_sum_assignment

        # An even sample by confidence, which does not depend on the images' order.
        count = min(len(logits), _MOST_TRANSPORTED)
        steps = (np.arange(count) + 0.5) / count
        sample = probabilities[np.argsort(probabilities.max(1), kind="stable")[(steps * len(logits)).astype(int)]]
        seats = np.searchsorted(np.cumsum(self.class_shares), steps).clip(max=logits.shape[1] - 1)
        return sample[:, seats][linear_sum_assignment(sample[:, seats], maximize=True)]


def _accuracy(domain: HeldOut) -> float:
    return 100 * float(np.mean(domain[0].argmax(1) == domain[1]))
