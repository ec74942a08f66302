import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from dgbench import api
from dgbench.common.settings import TrainSettings
from dgbench.training.assembly import Assembly
from dgbench.training.averaging import SWAD
from dgbench.training.trainer import Trainer
from tests.support.settings import run_for

HEAD = "network.head.weight"


@pytest.fixture
def trajectory(monkeypatch):
    """The head's weights after every step."""
    heads, step = [], Trainer.step

    def recorded(trainer, batch):
        loss = step(trainer, batch)
        heads.append(trainer.method.network.head.weight.detach().clone())
        return loss

    monkeypatch.setattr(Trainer, "step", recorded)
    return heads


def swad(parameter):
    settings = TrainSettings(epochs=1, batch_size=1, optimizer="sgd", lr=1, weight_decay=0, schedule="constant")
    return SWAD([parameter], settings)


def test_ema_weights_each_step_by_its_age(dgbench, small, trajectory):
    dgbench.train(*small, "method=erm", "train.average=ema", "train.ema_decay=0.9")
    shares = 0.9 ** torch.arange(len(trajectory)).flip(0)
    expected = (torch.stack(trajectory) * shares.view(-1, 1, 1)).sum(0) / shares.sum()
    torch.testing.assert_close(load_file(dgbench.file("last.safetensors"))[HEAD], expected)


def test_swad_scores_the_mean_of_every_step_in_the_valley(dgbench, small, trajectory):
    dgbench.train(*small, "method=conststyle", "train.average=swad", "train.epochs=8", "train.swad_patience=1")
    record = dgbench.record()
    first, last = (int(record["diagnostics"][f"swad_{end}_epoch"]) for end in ("first", "last"))
    assert first == 2 < last  # the warm-up is left out
    assert {score["epoch"] for score in record["scores"].values()} == {len(record["history"])}
    expected = torch.stack(trajectory[6 * (first - 1) : 6 * last]).mean(0)
    torch.testing.assert_close(load_file(dgbench.file("source_val.safetensors"))[HEAD], expected)


@pytest.mark.parametrize(
    ("losses", "segments"),
    [
        ([5, 4, 3, 2, 1], [4]),
        ([5, 2, 3, 1, 1, 1, 1.2], [3, 4, 5, 6]),
        ([5, 1, 1, 1, 9, 9, 1, 9], [1, 2, 3, 4, 5, 6]),
        ([1, 1, 1, 2, 2, 2, 2, 2, 2, 0.5], [0, 1, 2]),
    ],
    ids=["still falling", "a false start", "a short rise", "overfitted"],
)
def test_the_valley(losses, segments):
    assert list(swad(torch.zeros(1)).valley(losses).segments) == segments


def swad_of(losses):
    """Each segment's share in the average, and the last segment that was trained."""
    parameter = torch.zeros(len(losses))
    average = swad(parameter)
    for segment, marker in enumerate(torch.eye(len(losses))):
        parameter.copy_(marker)
        average.after_step()
        if (result := average.after_validation(losses[: segment + 1], final=segment == len(losses) - 1)) is not None:
            break
        assert len(average.undecided) <= 8  # each is a copy of the network
    return result.tolist(), segment


def test_swad_reaches_back_and_stops_where_its_authors_code_does():
    losses = [2, 1, 0.6, 0.45, 0.42, 0.40, 0.41, 0.43, 0.42, 0.45, 0.5, 0.6, 0.6, 0.7, 0.7, 0.8, 0.8, 0.1, 0.1]
    assert swad_of(losses) == (pytest.approx([(4 <= segment <= 10) / 7 for segment in range(19)]), 16)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=30))
def test_swad_averages_its_final_valley(losses):
    shares, last = swad_of(losses)
    valley = swad(torch.zeros(1)).valley(losses[: last + 1]).segments
    assert shares == pytest.approx([(segment in valley) / len(valley) for segment in range(len(losses))])


def test_batchnorm_and_the_unified_style_fit_the_averaged_weights(dgbench, small):
    command = [*small, "augment=none", "method=conststyle", "method.positions=0", "method.clusters=1", "method.p=0"]
    command += ["train.average=ema", "train.lr=0.05", "train.batch_size=54"]
    dgbench.train(*command)
    assembly, state = Assembly(run_for(*command)), load_file(dgbench.file("last.safetensors"))
    images = assembly.scorer.preprocess(assembly.sources.train.gather(range(54)))
    maps = torch.conv2d(images, state["network.backbone.conv.weight"], stride=2, padding=2)
    (unified,) = (tensor for name, tensor in state.items() if name.endswith("unified_mean"))
    torch.testing.assert_close(unified[16:], maps.std((2, 3)).mean(0), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(state["network.backbone.norm.running_var"], maps.var((0, 2, 3)), rtol=1e-4, atol=1e-4)


def test_averaging_leaves_training_itself_unchanged(dgbench, small):
    dgbench.train("-m", *small, "method=conststyle", "method.interval=1", "train.average=none,ema,swad")
    assert len({tuple(line["train_loss"] for line in each["history"]) for each in dgbench.records()}) == 1
    assert len({each["provenance"]["weights_hash"] for each in dgbench.records()}) == 3


@pytest.mark.parametrize(("method", "average"), [("erm", "ema"), ("conststyle", "swad")])
def test_it_resumes_exactly(dgbench, small, method, average):
    command = [*small, f"method={method}", f"train.average={average}", "train.epochs=5", "train.swad_patience=2"]
    dgbench.train(*command, "train.lr=0.1", "runs_dir=unbroken")
    for _ in range(4):
        api.train(*command, "train.lr=0.1", on_evaluation=lambda line: True)
    assert "resuming after epoch 4" in dgbench.train(*command, "train.lr=0.1").err
    assert dgbench.weights() == dgbench.weights("unbroken")
