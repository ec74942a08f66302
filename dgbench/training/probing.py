"""Linear heads on a frozen backbone: its cached features, and the head that is fitted before fine-tuning."""

import logging
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dgbench.common.console import counting
from dgbench.common.devices import forked_generators
from dgbench.common.errors import UserError, listing
from dgbench.common.files import locked
from dgbench.common.hashing import hash_value
from dgbench.common.plugins import locate
from dgbench.common.settings import AugmentSettings
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Pixels
from dgbench.methods import Method
from dgbench.models.clip import zero_shot_head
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
_IMAGES_PER_FILE = 512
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
    if run.task.label_kind != "row" or settings.train.prompts:
        run.task.require_classes("train.prompts" if settings.train.prompts else "A probe", "Set another recipe.")
    if settings.train.lora_rank or settings.train.probe_first:
        raise UserError("train.lora_rank and train.probe_first are for a backbone that trains. Set recipe=lora.")


def anchor_of(run: Run) -> Tensor | None:
    """What a solved head is pulled toward, if not zero."""
    backbone, prompts = run.settings.backbone, run.settings.train.prompts
    if not prompts or not run.settings.is_probe or run.weights is None:
        return None
    if not backbone.projected:
        raise UserError("train.prompts compares images with texts, which needs backbone.projected=true.")
    quick_gelu = "quickgelu" in backbone.name or backbone.options.get("act_layer") == "quick_gelu"
    return zero_shot_head(run.weights.file, quick_gelu, prompts, tuple(run.classes))


class FeatureCache:
    """An image's are computed once for each weights and size, whatever dataset or subset it comes in.

    They lie in files of some images each, beside the hashes of those images' pixels.
    """

    def __init__(self, run: Run, runtime: Runtime) -> None:
        self.run, self.runtime, settings = run, runtime, run.settings
        backbone = settings.backbone.model_dump(mode="json", exclude={"weights"}, exclude_defaults=True)
        code = {
            part: version for part, version in code_version(settings).items() if part.startswith(("engine", "backbone"))
        }
        key = [run.weights and run.weights.sha256, backbone, code, settings.precision, settings.dataset.size]
        self._folder = settings.cache_dir / "features" / hash_value(key)[:24]

    def of(self, domain: str) -> NDArray[np.float32]:
        """A row for each of its images."""
        return self.run.data.once(
            f"features {self._folder.name} {self.run.data.decoded_hash(domain)}", lambda: self._gathered(domain)
        )

    def _gathered(self, domain: str) -> NDArray[np.float32]:
        (images,) = self.run.data.decode([domain])
        hashes = np.array(
            [
                int.from_bytes(sha256(np.ascontiguousarray(each).data).digest()[:8], signed=True)
                for each in images.pixels
            ]
        )
        with locked(self._folder / ".lock", f"the features of {domain}"):
            known = self._stored(hashes)
            if new := list({each: row for row, each in enumerate(hashes.tolist()) if each not in known}.values()):
                log.info(
                    "Computing the features of %s (%s images), which are kept for later runs.", domain, f"{len(new):,}"
                )
            with counting(f"Features of {domain}", len(new)) as advance:
                for start in range(0, len(new), _IMAGES_PER_FILE):
                    rows = np.array(new[start : start + _IMAGES_PER_FILE])
                    features = self._computed(images.pixels, rows, advance)
                    tensors = {"hashes": torch.from_numpy(hashes[rows]), "features": features}
                    save_checked(self._folder / f"{hash_value(hashes[rows].tolist())[:24]}.safetensors", tensors)
                    known |= dict(zip(hashes[rows].tolist(), features.numpy(), strict=True))
        return np.stack([known[each] for each in hashes.tolist()])

    def _stored(self, hashes: Indices) -> dict[int, NDArray[np.float32]]:
        known: dict[int, NDArray[np.float32]] = {}
        for file in sorted(self._folder.glob("*.safetensors")):
            with suppress(DamagedFile, SafetensorError):  # then its images are computed again
                with safe_open(file, framework="numpy") as opened:
                    is_wanted = np.isin(opened.get_tensor("hashes"), hashes).any()
                if is_wanted:
                    tensors = load_checked(file)[0]
                    known |= dict(zip(tensors["hashes"].tolist(), tensors["features"].numpy(), strict=True))
        return known

    def _computed(self, pixels: Pixels, rows: Indices, advance: Callable[[int], None]) -> Tensor:
        scorer, features = Scorer(self.run.settings, self.runtime), []
        for places in scorer.batches(len(rows), self.run.settings.dataset.size):
            features.append(scorer.answer(self._backbone, scorer.preprocess(np.array(pixels[rows[places]]))).cpu())
            advance(len(places))
        return torch.cat(features)

    @cached_property
    def _backbone(self) -> torch.nn.Module:
        run = self.run
        with forked_generators(torch.device("cpu")):
            backbone = Blueprint(run.settings, run.classes, run.sources, run.weights_file).backbone()
        return placed(backbone.module, self.runtime, run.settings.cache_dir).eval()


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
    for inverse in _INVERSE_STRENGTHS:
        # scikit-learn 1.10 replaces C, but needs Python 3.12.
        strength = {"alpha": 1 / inverse} if "alpha" in regression.get_params() else {"C": inverse}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # training goes on from here
            regression.set_params(**strength).fit(features.numpy(), train.labels)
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
