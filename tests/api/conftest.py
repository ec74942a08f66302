import pytest

from dgbench import api


@pytest.fixture
def train(dgbench, small):
    """`api.train` for one epoch of ERM on the small tree, in a folder of its own."""

    def call(*words, **keys):
        given = [each for each in small if not ("dataset" in keys and each.startswith("dataset"))]
        method = [] if "method" in keys else ["method=erm"]
        return api.train(*given, *method, "train.epochs=1", *words, **keys)

    return call


@pytest.fixture
def trainings(monkeypatch):
    """Gains an item whenever a training begins."""
    begun = []
    monkeypatch.setattr("dgbench.training.tracking.progress.ConsoleTracker.began", _counting(begun))
    return begun


def _counting(begun):
    from dgbench.training.tracking.progress import ConsoleTracker

    real = ConsoleTracker.began

    def began(self, outline):
        begun.append(outline.title)
        real(self, outline)

    return began
