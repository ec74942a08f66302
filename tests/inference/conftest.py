import pytest


@pytest.fixture
def trained(dgbench, small):
    """Trains a run, and gives its record."""

    def train(*arguments):
        dgbench.train(*small, *arguments)
        return dgbench.records()[-1]

    return train
