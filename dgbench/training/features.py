"""A frozen backbone's features, computed once for each domain, weights and size, and kept in the cache."""

import logging
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from dgbench.common.console import counting
from dgbench.common.devices import memory_format
from dgbench.common.errors import UserError, listing
from dgbench.common.files import locked
from dgbench.common.hashing import hash_value
from dgbench.common.plugins import locate
from dgbench.common.settings import AugmentSettings
from dgbench.data.batches import Preprocessor
from dgbench.models.building import build_network
from dgbench.runs.identity import code_version
from dgbench.runs.record import DamagedFile
from dgbench.runs.tensors import load_checked, save_checked
from dgbench.tasks.task import images_per_batch
from dgbench.training.convolutions import choose_convolutions
from dgbench.training.device import Runtime, if_memory_runs_out
from dgbench.training.plan import Run

log = logging.getLogger(__name__)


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
    if run.is_retrieval:
        raise UserError("Re-identification compares features, which a probe does not change. Set another recipe.")
    if settings.train.lora_rank or settings.train.probe_first:
        raise UserError("train.lora_rank and train.probe_first are for a backbone that trains. Set recipe=lora.")


class FeatureCache:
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
        run, settings, device = self.run, self.run.settings, self.runtime.device
        network = build_network(settings.backbone, run.weights.file if run.weights else None, settings.dataset.size, 1)
        choose_convolutions(network, self.runtime, settings.cache_dir)
        return network.backbone.to(device, memory_format=memory_format(device)).eval()  # type: ignore[call-overload]

    @torch.no_grad()
    def _compute(self, domain: str) -> torch.Tensor:
        settings, (images,) = self.run.settings, self.run.data.decode([domain])
        preprocess = Preprocessor(settings.backbone.mean, settings.backbone.std, settings.augment, self.runtime.device)
        count, size = len(images.pixels), images_per_batch(settings.dataset.size, self.runtime)
        log.info("Computing the features of %s (%s images), which are kept for later runs.", domain, f"{count:,}")
        features = torch.empty(0)
        with (
            counting(f"Features of {domain}", count) as advance,
            if_memory_runs_out(f"passing {size} images at once", "Set speed.eval_batch_size to fewer"),
            self.runtime.autocast(),
        ):
            for start in range(0, count, size):
                batch = self._backbone(preprocess(np.array(images.pixels[start : start + size])))
                features = features if start else torch.empty(count, batch.shape[1])
                features[start : start + size] = batch
                advance(len(batch))
        return features
