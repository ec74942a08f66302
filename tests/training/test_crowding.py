import itertools
import sys
import threading
from functools import partial

import pytest
import torch


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how long threads wait")
def test_a_crowded_machine_changes_no_weight_and_leaves_no_thread(dgbench, small, monkeypatch, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    monkeypatch.setattr("dgbench.training.cpu._SECONDS_TO_LOOK", 0.001)
    started, seen, before = threading.Thread.start, [], threading.active_count()
    monkeypatch.setattr(threading.Thread, "start", lambda self: (seen.append(self.name), started(self)))
    for name, waited in (("quiet", itertools.repeat(0)), ("crowded", itertools.count())):
        monkeypatch.setattr("dgbench.training.cpu._seconds_waited", waited.__next__)
        dgbench.train(*small, "method=csu", "train.epochs=1", f"runs_dir={name}")
        assert any("idle_team" in each for each in seen) == (name == "crowded")
    assert dgbench.weights("quiet") == dgbench.weights("crowded")
    assert threading.active_count() <= before
