"""The `speed` options change how a run is computed, and not what."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

from dgbench.data import batches as feeding
from dgbench.methods.erm import ERM
from dgbench.style import CSU
from dgbench.training import cpu as convolutions
from dgbench.training.assembly import Assembly
from dgbench.training.compiled import CompiledStep
from dgbench.training.loop import train
from dgbench.training.tracking.base import Tracker
from dgbench.training.trainer import Trainer
from tests.support.settings import run_for

pytestmark = pytest.mark.usefixtures("dgbench")


def twenty_steps(arguments, backend=None):
    """Two epochs of ten, between which ConstStyle fits. Gives the losses and the method."""
    assembly = Assembly(run_for(*arguments, "train.optimizer=sgd", "train.lr=0.002", "train.steps_per_epoch=10"))
    method, random, losses = assembly.method(training=True), np.random.default_rng(0), []
    trainer = Trainer(method, assembly.sources, assembly.scorer)
    if backend:
        trainer.compiled = CompiledStep(method, trainer.optimisers, backend=backend)
    for epoch in range(2):
        trainer.begin_epoch(epoch)
        batches = trainer.sources.batches(trainer.sources.epoch_order(method, random), random)
        losses += map(float, map(trainer.step, batches))
        trainer.end_epoch(epoch)
    return losses, method


@pytest.mark.parametrize(
    "method",
    [
        "csu+conststyle",
        pytest.param("dsu+mixstyle+efdmix+padain", marks=pytest.mark.slow),
    ],
)
def test_the_step_is_one_graph_whatever_fires(small, method):
    arguments = [*small, f"method={method}", *["method.padain.p=0.5"] * ("padain" in method)]
    counter = CompileCounterWithBackend("aot_eager")
    compiled, eager = twenty_steps(arguments, counter)[0], twenty_steps(arguments)[0]
    np.testing.assert_allclose(compiled[:10], eager[:10], rtol=2e-3)
    np.testing.assert_allclose(compiled, eager, rtol=2e-2)  # rounding grows with each step
    (graph,) = counter.graphs
    opaque = [node for node in graph.graph.nodes if "principal_axes" in str(node.target)]
    assert len(opaque) == (2 if "csu" in method else 0)
    assert not any("linalg_eigh" in str(node.target) for node in graph.graph.nodes)


@pytest.mark.slow
def test_a_compiled_csu_counts_the_failures_of_batches_that_fire(small, monkeypatch):
    def fail(_):
        raise torch.linalg.LinAlgError("no convergence")

    monkeypatch.setattr(torch.linalg, "eigh", fail)
    (eager, plain), (losses, compiled) = (twenty_steps([*small, "method=csu"], each) for each in (None, "aot_eager"))
    np.testing.assert_allclose(losses, eager, rtol=5e-3)
    assert 0 < compiled.diagnostics()["failed_eigendecompositions"] < 40
    assert compiled.diagnostics() == plain.diagnostics()
    assert all(layer.staged is None for layer in compiled.modules() if isinstance(layer, CSU))


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        pytest.param("cpu", "bf16", 0.15, marks=pytest.mark.slow),
        pytest.param("cuda", "fp32", 0.02, marks=pytest.mark.gpu),
        pytest.param("cuda", "bf16", 0.15, marks=pytest.mark.gpu),
    ],
)
def test_the_gpu_preset_trains_as_the_default_does(dgbench, small, device, precision, tolerance):
    small = [*small, f"precision={precision}"]
    arguments = [*small, "method=csu+conststyle", f"device={device}", "train.optimizer=sgd", "train.lr=0.01"]
    dgbench.train(*arguments)
    dgbench.train(*arguments, "speed=gpu", "runs_dir=fast")
    plain, fast = dgbench.record(), dgbench.record("fast")
    assert (fast["run_id"], fast["provenance"]["speed"]["compile"]) == (plain["run_id"], "cuda_graphs")
    for key in ("train_loss", "val_loss"):
        np.testing.assert_allclose(*([line[key] for line in each["history"]] for each in (fast, plain)), rtol=tolerance)


def test_a_method_that_cannot_compile_runs_uncompiled(dgbench, small):
    assert "Mixup runs uncompiled" in dgbench.train(*small, "method=csu+mixup", "speed=gpu").err
    assert dgbench.record()["provenance"]["speed"]["compile"] == "none"


def test_so_does_one_that_inherits_the_flag_and_has_its_own_update(dgbench, small, monkeypatch):
    monkeypatch.setattr(ERM, "update", lambda self, batch, optimisers: self.loss(batch))
    assert "ERM runs uncompiled" in dgbench.train(*small, "method=erm", "speed.compile=kernels").err


@pytest.mark.parametrize("fires", [False, True])
def test_a_compiled_csu_decomposes_only_if_it_fires(fires):
    axes, failed = torch.ops.dgbench.principal_axes(torch.randn(2, 8, 4), torch.tensor(fires))
    assert (bool(axes.any()), bool(failed)) == (fires, False)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("fastest", ["direct", "winograd"])
def test_auto_takes_the_convolution_that_was_timed_faster_and_keeps_to_it(dgbench, small, monkeypatch, fastest):
    wide = [*small, "method=erm", "backbone=digit_cnn", "dataset.image_size=32", "train.epochs=1"]
    monkeypatch.setattr(convolutions, "_fastest", lambda *_: fastest)
    dgbench.train(*wide)
    convolutions._kept_answer.cache_clear()
    monkeypatch.setattr(convolutions, "_fastest", lambda *_: pytest.fail("timed again"))
    dgbench.train(*wide, "runs_dir=again")
    assert dgbench.record()["provenance"]["speed"]["winograd"] == (fastest == "winograd")
    assert dgbench.weights("again") == dgbench.weights()


def test_timing_draws_nothing_and_prefers_the_faster(monkeypatch):
    state, direct = torch.get_rng_state(), torch.nn.functional.conv2d
    monkeypatch.setattr(convolutions, "_IMAGES_PER_THREAD", 1)
    monkeypatch.setattr(convolutions, "convolve", lambda x, w: sum(direct(x, w, padding=1) for _ in range(20)))
    with torch.inference_mode():
        assert convolutions._fastest.__wrapped__(64, 1) == "direct"
    assert torch.equal(state, torch.get_rng_state())


def test_two_threads_are_timed_as_one_and_given_back(monkeypatch, tmp_path):
    counts, before = set(), torch.get_num_threads()
    monkeypatch.setattr(convolutions, "_seconds", lambda *_: counts.add(torch.get_num_threads()) or 1.0)
    monkeypatch.setattr(convolutions, "_fastest", convolutions._fastest.__wrapped__)
    torch.set_num_threads(2)
    try:
        assert not convolutions.winograd_gains(64, tmp_path)  # a tie
        assert (counts, torch.get_num_threads()) == ({1}, 2)
    finally:
        torch.set_num_threads(before)


def test_scoring_takes_the_batch_size_asked_for_and_names_it_if_memory_runs_out(dgbench, small, monkeypatch):
    def forward(self, images):
        return self.network(images) if len(images) <= 2 else torch.empty(1 << 60, dtype=torch.uint8)

    monkeypatch.setattr(ERM, "forward", forward)
    assert "Set speed.eval_batch_size" in dgbench("train", *small, "method=erm").err
    dgbench.train(*small, "method=erm", "speed.eval_batch_size=2")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("free", "kind"), [(10**9, feeding.Resident), (1000, feeding.Prefetched)])
def test_images_are_resident_if_they_fit_and_give_the_same_weights(dgbench, small, monkeypatch, free, kind, device):
    monkeypatch.setattr(feeding, "_free_bytes", lambda _: free)
    monkeypatch.setattr(feeding, "_UPLOAD_ROWS", 7)
    dgbench.train(*small, "method=erm", f"device={device}")
    calls, feed = [], kind.__call__
    monkeypatch.setattr(kind, "__call__", lambda self, order: calls.append(order) or feed(self, order))
    dgbench.train(*small, "method=erm", f"device={device}", "speed.resident=true", "runs_dir=fast")
    assert len(calls) == 2 * 3  # training and validation, in each epoch
    assert dgbench.record("fast")["scores"] == dgbench.record()["scores"]
    assert device == "cuda" or dgbench.weights("fast") == dgbench.weights()


@pytest.mark.parametrize(("seconds", "at_validation", "count"), [(0, False, 17), (3600, True, 2), (3600, False, 0)])
def test_checkpoints_keep_their_distance(small, seconds, at_validation, count):
    saved, keys = [], [f"speed.checkpoint_seconds={seconds}", f"speed.checkpoint_at_validation={at_validation}"]
    train(Assembly(run_for(*small, "method=erm", *keys)), Tracker(), saved.append)
    assert len(saved) == count


@pytest.mark.skipif(sys.platform != "linux", reason="tunes glibc")
def test_freed_memory_is_reused_without_page_faults():
    program = """
import resource
from dgbench.training.cpu import keep_freed_memory

def faults():
    bytearray(80_000_000)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(80_000_000)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults(), keep_freed_memory() or faults())
"""
    usual, kept = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert kept < usual / 10
