"""Linear heads on a frozen backbone: its cached features, and the head that is fitted before fine-tuning."""

import logging
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.files import locked
from dgbench.common.hashing import hash_value
from dgbench.common.plugins import locate
from dgbench.common.settings import AugmentSettings
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs.identity import code_version
from dgbench.runs.record import DamagedFile
from dgbench.runs.tensors import load_checked, save_checked
from dgbench.training.building import Blueprint, placed
from dgbench.training.device import Runtime
from dgbench.training.plan import Run
from dgbench.training.scoring import Scorer
from dgbench.training.sources import Sources

log = logging.getLogger(__name__)

#: scikit-learn's C, from the strongest decay to the weakest.
_INVERSE_STRENGTHS = np.logspace(-4, 2, 7)
_MOST_IMAGES = 20_000
_BIAS_OF_AN_ABSENT_CLASS = -20.0


def require_what_a_probe_needs(run: Run) -> None:
    settings = run.settings
    members = settings.method.members
    if unfit := [part.name for part in members if not vars(locate(part.import_path)).get("runs_on_features")]:
        raise UserError(
            f"{listing(unfit)} needs the images, but a probe trains on cached features. Set recipe=lora or "
            "finetune_vit, or a method such as erm, coral, irm or groupdro. A method of your own that never looks "
            "into the images can declare runs_on_features = True."
        )
    if run.weights is None:
        raise UserError("A probe does not train its backbone. Set backbone.weights to pretrained ones.")
    if settings.augment != AugmentSettings(name=settings.augment.name):
        raise UserError("A probe's features are computed once, so images cannot be augmented. Set augment=none.")
    run.task.require_classes("A probe", "Set another recipe.")
    if settings.train.lora_rank or settings.train.probe_first:
        raise UserError("train.lora_rank and train.probe_first are for a backbone that trains. Set recipe=lora.")


class FeatureCache:
    """Computed once for each domain, weights and size."""

    def __init__(self, run: Run, runtime: Runtime) -> None:
        self.run, self.runtime = run, runtime
        self._known: dict[str, NDArray[np.float32]] = {}

    def of(self, domain: str) -> NDArray[np.float32]:
        """A row for each of its images."""
        if domain not in self._known:
            file = self._file(domain)
            with locked(file.with_suffix(".lock"), f"the features of {domain}"):
                try:
                    features = load_checked(file)[0]["features"]
                except DamagedFile:
                    features = self._compute(domain)
                    save_checked(file, {"features": features})
            self._known[domain] = features.numpy()
        return self._known[domain]

    def _file(self, domain: str) -> Path:
        run, settings = self.run, self.run.settings
        backbone = settings.backbone.model_dump(mode="json", exclude={"weights"}, exclude_defaults=True)
        code = {part: version for part, version in code_version(settings).items() if not part.startswith("method")}
        key = [run.data.decoded_hash(domain), run.weights and run.weights.sha256, backbone, code, settings.precision]
        return settings.cache_dir / "features" / f"{hash_value(key)[:24]}.safetensors"

    @cached_property
    def _backbone(self) -> torch.nn.Module:
        run = self.run
        network = Blueprint(run.settings, run.classes, run.sources, run.weights and run.weights.file).network(1)
        return placed(network, self.runtime, run.settings.cache_dir).backbone.eval()

    def _compute(self, domain: str) -> Tensor:
        scorer, (images,) = Scorer(self.run.settings, self.runtime), self.run.data.decode([domain])
        count, features = len(images.pixels), torch.empty(0)
        log.info("Computing the features of %s (%s images), which are kept for later runs.", domain, f"{count:,}")
        with counting(f"Features of {domain}", count) as advance:
            for places in scorer.batches(count, self.run.settings.dataset.size):
                batch = scorer.answer(self._backbone, scorer.preprocess(np.array(images.pixels[places])))
                features = features if places[0] else torch.empty(count, batch.shape[1])
                features[places] = batch.cpu()
                advance(len(batch))
        return features


def _head_inputs(scorer: Scorer, method: Method, images: ImageSet) -> Tensor:
    """A row for each image. A method that bypasses its head has only logits."""
    given: list[Tensor] = []
    batches: list[Tensor] = []

    def after_a_pass(module: Method, inputs: object, logits: Tensor) -> None:
        went_through_the_head = given and given[-1].shape[:-1] == logits.shape[:-1]
        batches.append((given[-1] if went_through_the_head else logits).detach().float().cpu())
        given.clear()

    with (
        method.network.head.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])),
        method.register_forward_hook(after_a_pass),
    ):
        scorer.answers(method, images)
    return torch.cat(batches)


@torch.no_grad()
def fit_head(method: Method, sources: Sources, scorer: Scorer) -> None:
    """Logistic regression on the initial features, at the strength that source validation prefers.

    It is the first half of LP-FT: Kumar et al., "Fine-Tuning can Distort Pretrained Features", ICLR 2022.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    train = sources.train.at_most(_MOST_IMAGES)
    log.info("  fitting the head to the features of %s images", f"{len(train):,}")
    features, val_features = (_head_inputs(scorer, method, each) for each in (train, sources.val))
    head, fitted = method.network.head, []
    regression = LogisticRegression(max_iter=300, warm_start=True)
    for inverse_strength in _INVERSE_STRENGTHS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # training goes on from here
            regression.set_params(C=inverse_strength).fit(features.numpy(), train.labels)
        weight, bias = _as_a_head(regression, head.out_features)
        fitted.append((scorer.merit((val_features @ weight.T + bias).numpy(), sources.val), weight, bias))
    _, weight, bias = max(fitted, key=lambda each: each[0])  # a tie that remains goes to the stronger
    head.weight.copy_(weight)
    if head.bias is not None:
        head.bias.copy_(bias)


def _as_a_head(regression: Any, classes: int) -> tuple[torch.Tensor, torch.Tensor]:
    rows = np.column_stack([regression.coef_, regression.intercept_])
    if len(regression.classes_) == 2:  # it then gives only the difference between the two
        rows = np.vstack([-rows, rows]) / 2
    head = torch.zeros(classes, rows.shape[1])
    head[:, -1] = _BIAS_OF_AN_ABSENT_CLASS
    head[regression.classes_] = torch.from_numpy(rows).float()
    return head[:, :-1], head[:, -1]
