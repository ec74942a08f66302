"""The step of scoring that measures when to believe the model."""

import torch
from torch import Tensor

from dgbench.common.process import random_state_kept
from dgbench.methods import Method
from dgbench.runs.identity import has_own_code
from dgbench.runs.tensors import load_weights
from dgbench.training.assembly import Assembly
from dgbench.training.stored import Trust, sample_outputs, trust_file
from dgbench.training.temperature import fit_temperature

_VALIDATION_IMAGES = 2000


def keep_trust(assembly: Assembly, method: Method, rule: str) -> None:
    """At this score's test-time options, and at those that selected the epoch, which loading may fall back on."""
    settings, weights = assembly.run.settings.method, assembly.run.folder.weights(rule)
    scored = trust_file(weights, {name: settings.options[name] for name in settings.test_time})
    selecting = trust_file(weights, {name: settings.options[other] for name, other in settings.test_time.items()})
    if not scored.is_file():
        Trust(_temperature(assembly, method), _outputs(assembly, rule, training=False)).save(scored)
    if not selecting.is_file():
        as_in_training = assembly.method(training=True)
        load_weights(as_in_training, weights)
        Trust(_temperature(assembly, as_in_training), _outputs(assembly, rule, training=True)).save(selecting)


def _temperature(assembly: Assembly, method: Method) -> float:
    if assembly.run.is_retrieval:
        return 1.0
    val = assembly.sources.val.at_most(_VALIDATION_IMAGES)
    return fit_temperature(torch.from_numpy(assembly.task.predict(method, val)), torch.from_numpy(val.labels))


def _outputs(assembly: Assembly, rule: str, training: bool) -> Tensor | None:
    """Of the model as loading builds it: on the CPU, and with its backbone also if it is a probe."""
    run = assembly.run
    if not has_own_code(run.settings.method, run.settings.backbone):
        return None
    try:
        with random_state_kept():
            method = Assembly(run, "cpu", on_images=True).method(training=training)
        load_weights(method, run.folder.weights(rule))
        method.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return sample_outputs(method, run.settings.dataset.size, run.is_retrieval)
    except RuntimeError:  # code that runs only on a GPU keeps its score, and loading then compares its files
        return None
