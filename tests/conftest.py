import os
from pathlib import Path

import pytest

from tests.support.commands import Commands
from tests.support.trees import write_tree

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime would report to its makers

_REAL_DATA = os.environ.get("DGBENCH_DATA") and Path(os.environ["DGBENCH_DATA"]).resolve()


def pytest_configure(config):
    """Only `-m gpu` sees a card. The other tests compare results to the bit, which holds on a CPU."""
    if config.getoption("markexpr") != "gpu":
        from hypothesis import settings

        settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
        settings.load_profile("quick")
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_ignore_collect(collection_path, config):
    """A compute node may lack what the other tests import, and cannot install it."""
    if config.getoption("markexpr") == "gpu" and collection_path.match("test_*.py"):
        return "pytest.mark.gpu" not in collection_path.read_text() or None
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device, and -m gpu")


@pytest.fixture
def real_data():
    """Gives the folder of a real dataset, or skips the test."""

    def find(name):
        if not _REAL_DATA or not (_REAL_DATA / name).exists():
            pytest.skip(f"needs the real {name} under DGBENCH_DATA")
        return _REAL_DATA / name

    return find


@pytest.fixture
def dgbench(tmp_path, monkeypatch, capsys):
    """The command line, working in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DGBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("DGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("DGBENCH_RUNS", str(tmp_path / "runs"))
    commands = Commands(tmp_path, capsys)
    yield commands
    commands.kill_all()


@pytest.fixture(scope="module")
def one_thread():
    """Winograd's convolution leaves small layers alone when there are more."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def tree(tmp_path):
    """Three small domains of three easy classes."""
    return write_tree(tmp_path / "images")


@pytest.fixture
def small(tree):
    """Arguments for a run of about a second on `tree`."""
    return [
        "dataset=folder",
        f"dataset.path={tree}",
        "recipe=demo",
        "augment=flip_zoom",
        "target=c",
        "train.epochs=3",
        "train.batch_size=8",
        "device=cpu",
    ]


@pytest.fixture
def pretrained(tree, tmp_path):
    """Arguments for any recipe on `tree`, with a tiny backbone that starts from a file."""
    from tests.support.pretrained import write_tiny_weights

    weights = write_tiny_weights(tmp_path / "tiny.safetensors")
    data = ["dataset=folder", f"dataset.path={tree}", "dataset.image_size=16", "target=c"]
    return [*data, "backbone=tiny_cnn", f"backbone.weights={weights}"]
