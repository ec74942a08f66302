"""Hydra takes longer to compose a config than a tiny run takes to train."""

import pytest

from dgbench.config.composer import Composer, Inline

_COMPOSED = {}


@pytest.fixture(autouse=True)
def composed_once(monkeypatch):
    """The tests of a folder whose conftest.py imports this share what is composed from dgbench's own files."""
    compose = Composer._compose

    def shared(composer, keys):
        is_own = composer.config_dirs or any(isinstance(value, Inline) for value in keys.values())
        with monkeypatch.context() as patch:
            patch.setattr(composer, "_composed", composer._composed if is_own else _COMPOSED)
            return compose(composer, keys)

    monkeypatch.setattr(Composer, "_compose", shared)
