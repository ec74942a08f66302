"""A call leaves its process as it found it."""

import logging
import os
import random
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import hydra
import numpy as np
import pytest
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig

from dgbench import api
from tests.support.commands import CHECKOUT


def state():
    logger = logging.getLogger("dgbench")
    return {
        "environment": {key: value for key, value in os.environ.items() if key != "PYTEST_CURRENT_TEST"},
        "folder": Path.cwd(),
        "paths": list(sys.path),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "logging": (list(logger.handlers), logger.level, logger.propagate, list(logging.getLogger().handlers)),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "hydra": GlobalHydra.instance().hydra,
        "store": sorted(ConfigStore.instance().repo.get("method", ())),
    }


def test_nothing_of_the_process_is_read_or_changed(train, monkeypatch):
    train(seed=1)  # torch sets variables of its own when its parts are imported
    monkeypatch.setattr("sys.argv", ["program", "--help"])
    before = state()
    with mock.patch("dgbench.training.device.keep_freed_memory") as retune:
        (run,) = train(method="style_noise+mixup", config_dir=CHECKOUT / "examples/own_method")
        assert run.load().classes == ["bars", "checks", "rows"]
        api.results()
        assert not retune.called
        train("speed.keep_memory=true")
        assert retune.called
    assert state() == before


def test_two_threads_at_once_get_what_each_would_alone(train):
    def losses(seed, runs_dir):
        (run,) = train(method="dsu", seed=seed, runs_dir=runs_dir)
        return list(run.history["train_loss"])

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(losses, [0, 1], ["together"] * 2))
    assert together == [losses(seed, "alone") for seed in (0, 1)]


@pytest.mark.parametrize("launcher", ["basic", pytest.param("joblib", marks=pytest.mark.slow)])
def test_it_works_inside_a_hydra_app_whose_config_is_also_called_train(train, monkeypatch, launcher):
    monkeypatch.setattr(ConfigStore.instance(), "repo", dict(ConfigStore.instance().repo))
    ConfigStore.instance().store("train", {"mine": {"train.lr": 0.002, "method.positions": [1]}})
    quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    monkeypatch.setattr("sys.argv", ["app", *quiet])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    runs = []

    @hydra.main(config_name="train", config_path=str(Path.cwd()), version_base="1.3")
    def app(config):
        own, job = GlobalHydra.instance().hydra, HydraConfig.get()
        runs.extend(train(f"hydra/launcher={launcher}", method="dsu", overrides=config.mine))
        assert (GlobalHydra.instance().hydra is own, HydraConfig.get() is job) == (True, True)
        assert hydra.compose("train") == config

    app()
    assert (runs[0].status, runs[0].record["config"]["train"]["lr"]) == ("done", 0.002)


def test_a_plug_in_that_was_edited_is_imported_again(train, tmp_path):
    (tmp_path / "own/method").mkdir(parents=True)
    (tmp_path / "own/method/scaled.yaml").write_text("name: scaled\n_target_: scaled.Scaled")
    (tmp_path / "own/scaled.py").write_text(
        "import scale\nfrom dgbench.methods import Method\n"
        "class Scaled(Method):\n    def diagnostics(self): return {'scale': scale.SCALE}"
    )
    runs = []
    for scale in (1, 20):
        (tmp_path / "own/scale.py").write_text(f"SCALE = {scale}")
        runs += train(method="scaled", config_dir="own")
    assert [run.record["diagnostics"]["scale"] for run in runs] == [1, 20]


@contextmanager
def in_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_callers_torch_modes_change_no_weight_and_are_kept(train):
    def modes():
        switches = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        return *switches, torch.get_default_dtype(), torch.get_default_device()

    def weights(**keys):
        return train("train.epochs=2", rerun=True, **keys)[0].record["provenance"]["weights_hash"]

    expected = weights()
    for mode in (torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu"), in_float64):
        with mode():
            before = modes()
            assert weights() == expected
            assert modes() == before
    with torch.device("meta"):
        assert weights() == expected
    assert weights(on_evaluation=lambda _: torch.set_grad_enabled(False)) == expected
