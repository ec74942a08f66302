from contextlib import ExitStack

import pytest

from dgbench.launch.slots import Slots, jobs_at_once


def test_jobs_share_a_gpu_only_when_every_gpu_has_one(tmp_path):
    slots = Slots(tmp_path, ("3", "5"))
    with ExitStack() as running:
        taken = [running.enter_context(slots.take())["CUDA_VISIBLE_DEVICES"] for _ in range(5)]
    assert taken == ["3", "5", "3", "5", "3"]


def test_a_new_job_takes_the_gpu_that_was_freed(tmp_path):
    slots = Slots(tmp_path, ("0", "1", "2"))
    with slots.take(), ExitStack() as second, ExitStack() as third:
        second.enter_context(slots.take())
        third.enter_context(slots.take())
        second.close()
        with slots.take() as environment:
            assert environment == {"CUDA_VISIBLE_DEVICES": "1"}


def test_a_job_with_a_device_of_its_own_is_left_alone(tmp_path):
    with Slots(tmp_path, ("0", "1")).take(wanted=False) as environment:
        assert environment == {}


@pytest.mark.parametrize(
    ("n_jobs", "jobs", "gpus", "expected"), [(-1, 99, 4, 4), (8, 99, 4, 8), (-1, 99, 0, 16), (-1, 3, 0, 3)]
)
def test_how_many_jobs_run_at_once(monkeypatch, n_jobs, jobs, gpus, expected):
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 16)
    assert jobs_at_once(n_jobs, jobs, gpus) == expected
