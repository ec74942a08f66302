"""Each check raises `CheckFailed`, or lets the method's own exception through."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dgbench.common.errors import listing
from dgbench.experiments.conformance.subject import EPOCHS_TO_LEARN, CheckFailed, Subject, last_weights, train_whole
from dgbench.methods import Batch
from dgbench.runs.record import TrainingRecord
from dgbench.runs.tensors import Tensors, load_tensors, snapshot
from dgbench.style import StyleLayer
from dgbench.training.trainer import Trainer

_ACCURACY_TO_REACH = 90
_STEPS_PER_AWKWARD_BATCH = 4


def learns(subject: Subject) -> None:
    """Learns a small separable task."""
    for epochs in (EPOCHS_TO_LEARN, 5 * EPOCHS_TO_LEARN):  # a strong penalty, such as IRM's, needs longer
        training = train_whole(subject.assembly(epochs=epochs))
        reached = training.history[training.selected["source_val"] - 1]["val_accuracy"] or 0
        if reached >= _ACCURACY_TO_REACH:
            return
    raise CheckFailed(
        f"Validation accuracy reached {reached:.0f}% on three kinds of stripes, and not {_ACCURACY_TO_REACH}%."
    )


def repeats_under_a_seed(subject: Subject) -> None:
    """Gives the same weights twice under one seed."""
    cure = "Draw from torch's, NumPy's or Python's global generator, which are seeded."
    _require_equal(subject.reference, last_weights(subject.assembly()), "Two runs with one seed differ", cure)


def predicts_deterministically(subject: Subject) -> None:
    """In evaluation mode, an image's logits depend on that image alone."""
    assembly, method = subject.trained(training=False)
    images = assembly.preprocess(assembly.sources.val.gather(np.arange(8)))
    images += torch.linspace(-1, 1, len(images)).view(-1, 1, 1, 1)  # so that no image is like the batch
    before = snapshot(method.eval())
    with torch.no_grad():
        first, second, alone = method(images), method(images), torch.cat([method(each) for each in images.split(1)])
    cure = "Restrict random or batch-wide steps to `self.training`."
    _require_equal({"logits": first}, {"logits": second}, "Two predictions differ", cure)
    _require_equal(before, snapshot(method), "Predicting changed the state", cure)
    if not torch.allclose(first, alone, rtol=1e-3, atol=1e-3):
        raise CheckFailed(f"An image's logits depend on the rest of its batch. {cure}")


def resumes_exactly(subject: Subject) -> None:
    """Stopped at every checkpoint, it ends with the weights of an unbroken run."""

    class Stopped(Exception):
        pass

    def stop(training: TrainingRecord) -> None:
        raise Stopped

    assembly = subject.assembly(checkpoint_seconds=0)
    last = assembly.run.folder.weights("last")
    while not last.is_file():
        with suppress(Stopped):
            train_whole(assembly, stop)
    cure = "Keep what outlives a step in parameters or buffers, or derive it in `begin_epoch` or from `batch.step`."
    _require_equal(subject.reference, load_tensors(last)[0], "A resumed run differs from an unbroken one", cure)


def survives_awkward_batches(subject: Subject) -> None:
    """Stays finite on batches where statistics are undefined."""
    assembly, method = subject.trained(training=True)
    settings, random = assembly.run.settings, np.random.default_rng(0)
    trainer = Trainer(method, assembly.sources, assembly.task, settings.seed, settings.eval.metric)
    for layer in method.modules():
        if isinstance(layer, StyleLayer):
            layer.p = 1.0
    trainer.begin_epoch(method.context.epochs - 1)
    ordinary = next(assembly.sources.batches(assembly.sources.epoch_order(method, random), random))
    for name, batch in _awkward(ordinary):
        try:
            losses = torch.stack([trainer.step(batch) for _ in range(_STEPS_PER_AWKWARD_BATCH)])
        except Exception as error:
            raise CheckFailed(f"A step on {name} raised {type(error).__name__}: {error}") from error
        if broken := [
            key for key, each in {"the loss": losses, **snapshot(method)}.items() if not each.isfinite().all()
        ]:
            raise CheckFailed(
                f"On {name}, {listing(broken, 2)} turned non-finite. "
                "Where a statistic is undefined, pass the input through."
            )


def works_under_autocast(subject: Subject) -> None:
    """With precision=bf16, it trains every weight that it trains in fp32."""
    assembly = subject.assembly(precision="bf16")
    initial, weights = snapshot(assembly.method(training=True)), last_weights(assembly)
    stuck = set(_differing(initial, subject.reference)) - set(_differing(initial, weights))
    if stuck:
        raise CheckFailed(f"Under bf16, {listing(sorted(stuck), 2)} never changed. Check that gradients reach it.")


def never_sees_the_target(subject: Subject) -> None:
    """Other held-out images and labels change no weight."""
    weights = last_weights(subject.assembly(other_target=True))
    cure = "Take data only from the batches that the method is given."
    _require_equal(subject.reference, weights, "The weights changed with the held-out domain", cure)


CHECKS: dict[str, Callable[[Subject], None]] = {
    check.__name__: check
    for check in (
        learns,
        repeats_under_a_seed,
        predicts_deterministically,
        resumes_exactly,
        survives_awkward_batches,
        works_under_autocast,
        never_sees_the_target,
    )
}
#: These compare two runs, which tells nothing of a method whose runs differ anyway.
NEED_REPEATABLE_RUNS = ("resumes_exactly", "never_sees_the_target")


def _awkward(batch: Batch) -> Iterator[tuple[str, Batch]]:
    def rows(chosen: list[int]) -> Batch:
        return Batch(batch.images[chosen], batch.labels[chosen], batch.domains[chosen])

    def all_first(column: Tensor) -> Tensor:
        return column[:1].repeat(len(column))

    yield "a batch of one image", rows([0])
    yield "a batch of odd size", rows([0, 1, 2])
    yield "identical images", rows([0] * 4)
    yield "a batch of one class", replace(batch, labels=all_first(batch.labels))
    yield "a batch of one domain", replace(batch, domains=all_first(batch.domains))
    yield "images so small that the last maps are 1×1", replace(batch, images=batch.images[:, :, :8, :8])
    yield "blank images, whose channels are constant", replace(batch, images=torch.zeros_like(batch.images))


def _differing(first: Tensors, second: Tensors) -> list[str]:
    return [name for name in first if not torch.equal(first[name], second[name])]


def _require_equal(first: Tensors, second: Tensors, fault: str, cure: str) -> None:
    if differing := _differing(first, second):
        raise CheckFailed(f"{fault}, in {listing(differing, 2)}. {cure}")
