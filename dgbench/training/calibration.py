"""When to believe a model: its calibrated confidence, and whether a user's code still computes what was scored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dgbench.common.hashing import hash_file, hash_value
from dgbench.common.process import random_state_kept, torch_defaults
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.runs.folder import CALIBRATION
from dgbench.runs.record import TrainingRecord
from dgbench.runs.tensors import load_checked, load_weights, save_checked
from dgbench.tasks.base import Answers, Facts
from dgbench.tasks.estimates import Estimator, HeldOut
from dgbench.tasks.metrics import fit_temperature
from dgbench.training.assembly import Assembly
from dgbench.training.seeds import reseed

_MOST_IMAGES_ASKED_AGAIN = 2000


@dataclass(frozen=True)
class Calibration:
    temperature: float
    #: Only of a model with a user's own code: its `sample_outputs`, which loading must get again.
    outputs: Tensor | None = None
    #: Only of a classifier whose twins were scored on held-out sources.
    estimator: Estimator | None = None
    #: What its task measured on source validation.
    facts: Facts = field(default_factory=dict)

    @classmethod
    def of_held_out(cls, held_out: Sequence[HeldOut], are_domains: bool) -> Self:
        """Random folds of one domain calibrate a model, but say nothing of how far off it is in another."""
        temperature = fit_temperature(*(np.concatenate(each) for each in zip(*held_out, strict=True)))
        return cls(temperature, estimator=Estimator.chosen(held_out) if are_domains else None)

    def save(self, path: Path) -> None:
        tensors = {} if self.outputs is None else {"outputs": self.outputs}
        texts = {"estimator": self.estimator.model_dump_json()} if self.estimator else {}
        texts |= {"facts": json.dumps(self.facts)} if self.facts else {}
        save_checked(path, tensors, temperature=repr(self.temperature), **texts)

    @classmethod
    def load(cls, path: Path) -> Self:
        tensors, texts = load_checked(path)
        estimator = Estimator.model_validate_json(texts["estimator"]) if "estimator" in texts else None
        return cls(float(texts["temperature"]), tensors.get("outputs"), estimator, json.loads(texts.get("facts", "{}")))


def calibration_file(weights: Path, test_time: Mapping[str, Any]) -> Path:
    """Named by what it was measured with, so that it is never taken for another model's."""
    options = {name: float(value) if isinstance(value, int) else value for name, value in test_time.items()}
    return weights.with_name(CALIBRATION) / f"{hash_value([hash_file(weights), options])[:12]}.safetensors"


def sample_outputs(method: Method, size: tuple[int, int]) -> Tensor:
    """For made-up images from dark to light, and from faint to loud. Stored files depend on these very images."""
    random = np.random.RandomState(0)  # whose numbers, unlike a Generator's, never change with NumPy's version
    tints = np.linspace(0.1, 0.9, 8).reshape(8, 1, 1, 1) + random.uniform(-0.2, 0.2, (8, 3, 1, 1))
    noise = random.normal(size=(8, 3, *size)) * np.tile([0.02, 0.3], 4).reshape(8, 1, 1, 1)
    mean, std = (np.reshape(each, (3, 1, 1)) for each in (method.context.mean, method.context.std))
    images = torch.from_numpy(((tints + noise).clip(0, 1) - mean) / std).float()
    with random_state_kept(), torch_defaults(), torch.no_grad():
        reseed(0, 0)  # for a forward that draws at random
        outputs = method.context.task.output(method.eval(), images).float()
    return outputs.clamp(min=torch.finfo(torch.float32).min).contiguous()


def calibrate(assembly: Assembly, training: TrainingRecord, rule: str, of_val: Answers) -> None:
    """At this score's test-time options, and at those that selected the epoch, which loading may fall back on.

    `of_val` are the answers on source validation, at the first of these.
    """
    run, val = assembly.run, assembly.sources.val
    own, weights = run.settings.method, run.folder.weights(rule)
    scored = calibration_file(weights, {name: own.options[name] for name in own.test_time})
    selecting = calibration_file(weights, {name: own.options[other] for name, other in own.test_time.items()})

    def on_validation(answers: Answers, images: ImageSet) -> Calibration:
        return Calibration(run.task.temperature(answers, images), facts=run.task.facts_of_validation(answers, images))

    if not scored.is_file():
        calibration = _on_held_out_sources(assembly, training) or on_validation(of_val, val)
        replace(calibration, outputs=_outputs(assembly, rule, training=False)).save(scored)
    if not selecting.is_file():
        as_in_training, val = assembly.method(training=True), val.at_most(_MOST_IMAGES_ASKED_AGAIN)
        load_weights(as_in_training, weights)
        calibration = on_validation(assembly.scorer.answers(as_in_training, val), val)
        replace(calibration, outputs=_outputs(assembly, rule, training=True)).save(selecting)


def _on_held_out_sources(assembly: Assembly, training: TrainingRecord) -> Calibration | None:
    """A solved head's twins, one without each source, cost next to nothing."""
    run = assembly.run
    if not (run.settings.train.solve and run.task.names_one_class):
        return None
    solver = (Assembly(run) if run.settings.adapt else assembly).solver  # an adapter may have asked for images
    assert solver is not None
    strength = training.diagnostics["weight_decay"]
    held_out = [(solver.answers(solver.solved(strength, rest), own), own.labels) for rest, own in solver.folds()]
    return Calibration.of_held_out(held_out, are_domains=not run.settings.dataset.folds) if held_out else None


def _outputs(assembly: Assembly, rule: str, training: bool) -> Tensor | None:
    """Of the model as loading builds it: on the CPU, and with its backbone also if it is a probe."""
    run = assembly.run
    if not run.settings.model_copy(update={"adapt": None}).own_code():
        return None
    try:
        with random_state_kept():
            method = Assembly(run, "cpu", on_images=True).method(training=training)
        load_weights(method, run.folder.weights(rule))
        method.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return sample_outputs(method, run.settings.dataset.size)
    except RuntimeError:  # code that runs only on a GPU keeps its score, and loading then compares its files
        return None
