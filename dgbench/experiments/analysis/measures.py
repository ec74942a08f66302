"""The numbers behind the figures."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Mask
from dgbench.experiments.analysis.observing import Styles, Vectors
from dgbench.tasks import Answers
from dgbench.training.scoring import Scorer

_PERPLEXITY = 30
_TSNE_INPUT_WIDTH = 50
#: Relative to a channel's size. Rounding alone moves a constant channel by less.
_CONSTANT = 1e-6


@dataclass(frozen=True)
class DomainScore:
    name: str
    held_out: bool
    images: int
    #: The first metric that the task shows. None if the domain has nothing to score.
    score: float | None
    #: For each image, if the task names one class.
    labels: Indices | None = None
    predictions: Indices | None = None


def domain_scores(scorer: Scorer, answers: Answers, images: ImageSet, held_out: bool) -> dict[str, DomainScore]:
    task, metric, scores = scorer.task, scorer.settings.task.shown[0], {}
    for place, domain in enumerate(images.members):
        own = images.domains == place
        score = task.metrics(answers[own], images.take(own), [metric])[metric] if own.any() else None
        per_image = (images.labels[own], answers[own].argmax(1)) if task.names_one_class and own.any() else ()
        scores[domain.name] = DomainScore(domain.name, held_out, int(own.sum()), score, *per_image)
    return scores


@dataclass(frozen=True)
class Distances:
    """From the reference style at one position: a row of D_μ and D_σ per domain."""

    position: int | str
    #: False if the reference is the mean of the source domains' mean styles.
    from_unified: bool
    before: Vectors
    after: Vectors | None

    @property
    def states(self) -> dict[str, Vectors]:
        return {"before": self.before} | ({} if self.after is None else {"after": self.after})


def distances(styles: Styles, domains: Indices, held_out: Mask) -> Distances:
    """`domains` has an entry per image, and `held_out` one per domain."""
    members = [domains == place for place in range(len(held_out))]
    reference = styles.unified
    if reference is None:
        sources = [own for own, unseen in zip(members, held_out, strict=True) if not unseen]
        reference = np.mean([styles.before[own].mean(axis=0, dtype=np.float64) for own in sources], axis=0)

    def per_domain(vectors: Vectors) -> Vectors:
        norms = np.linalg.norm((vectors - reference).reshape(len(vectors), 2, -1), axis=2)
        return np.array([norms[own].mean(axis=0, dtype=np.float64) for own in members])

    after = None if styles.after is None else per_domain(styles.after)
    return Distances(styles.position, styles.unified is not None, per_domain(styles.before), after)


@dataclass(frozen=True)
class Correlation:
    #: Channels × channels, with NaN for a channel that is the same in all images.
    matrix: Vectors
    #: Among the other channels, largest first, and no more than the images can determine.
    eigenvalues: Vectors


def correlation(values: Vectors) -> Correlation:
    """Between the channels of images × channels."""
    values = values.astype(np.float64)
    varies = values.std(axis=0) > _CONSTANT * np.abs(values).max(axis=0)
    among_varying = np.atleast_2d(np.corrcoef(values[:, varies], rowvar=False)) if varies.any() else np.empty((0, 0))
    matrix = np.full((len(varies), len(varies)), np.nan)
    matrix[np.ix_(varies, varies)] = among_varying
    return Correlation(matrix, np.linalg.eigvalsh(among_varying)[::-1][: len(values) - 1])


def tsne(features: Vectors) -> Vectors:
    if not np.ptp(features, axis=0).any():  # a collapsed network; scikit-learn's start would divide by zero
        return np.zeros((len(features), 2))
    if min(features.shape) > _TSNE_INPUT_WIDTH:
        features = PCA(_TSNE_INPUT_WIDTH, random_state=0).fit_transform(features)
    return TSNE(perplexity=perplexity(len(features)), random_state=0).fit_transform(features)


def perplexity(images: int) -> int:
    return max(1, min(_PERPLEXITY, (images - 1) // 3))
