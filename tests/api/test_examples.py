import runpy

import nbclient
import nbformat
import pytest
from optuna.trial import TrialState

from tests.support.commands import CHECKOUT


@pytest.mark.slow
def test_the_notebook_runs_in_jupyter_and_stores_no_outputs(dgbench, tmp_path, monkeypatch):
    notebook = nbformat.read(CHECKOUT / "examples/quickstart.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    nbclient.NotebookClient(notebook, startup_timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert {(each["method"], each["status"]) for each in dgbench.records()} == {
        (method, "done") for method in ("erm", "csu", "SmallFeatures")
    }


def test_the_optuna_study_prunes_on_source_validation(dgbench):
    study = runpy.run_path(str(CHECKOUT / "examples/optuna_search.py"))["search"](trials=5, budget="smoke")
    pruned = study.get_trials(states=[TrialState.PRUNED])
    assert pruned
    assert f"{len(pruned)} stopped" in dgbench.ok("runs").out
    done = [each["scores"]["source_val"]["val_accuracy"] for each in dgbench.records() if each["status"] == "done"]
    assert study.best_value == max(done)
