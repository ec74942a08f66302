import shutil

import pytest

from tests.support.composing import composed_once  # noqa: F401


@pytest.fixture
def trained(dgbench, small):
    """Trains a run, and gives its record."""

    def train(*arguments):
        dgbench.train(*small, *arguments)
        return dgbench.records()[-1]

    return train


@pytest.fixture(scope="session")
def kept_run(tmp_path_factory):
    return tmp_path_factory.mktemp("kept") / "runs"


@pytest.fixture
def erm(dgbench, trained, kept_run):
    """The record of an ERM run on `tree`. The first test trains it, and the others get a copy."""
    if not kept_run.exists():
        trained("method=erm")
        copy_runs(dgbench.folder / "runs", kept_run)
    else:
        copy_runs(kept_run, dgbench.folder / "runs")
    return dgbench.record()


def copy_runs(runs, copy):
    """Its files then name the images beside the copy."""
    for file in shutil.copytree(runs, copy).rglob("*.json"):
        file.write_text(file.read_text().replace(str(runs.parent), str(copy.parent)))
