import pytest

from tests.support.settings import run_for


@pytest.fixture
def trained(dgbench, small):
    """Trains on the small tree, and gives the run."""

    def train(*overrides):
        dgbench.train(*small, *overrides)
        return run_for(*small, *overrides)

    return train


@pytest.fixture
def drawn(monkeypatch):
    """Keeps the command's figures by stem instead of saving them, which is most of its time."""
    figures = {}
    monkeypatch.setattr(
        "dgbench.experiments.analysis.analysing.save_figure", lambda each, stem, _: figures.update({stem.name: each})
    )
    return figures


@pytest.fixture
def caption():
    return lambda figure: " ".join(figure.get_supxlabel().split())
