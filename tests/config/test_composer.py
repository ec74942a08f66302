"""The quick way to a sweep's values must give what Hydra gives, errors included."""

from unittest import mock

import pytest

from dgbench.common.errors import UserError
from dgbench.config.composer import Composer
from dgbench.data.readers.tables import plain


def outcome(function):
    try:
        return repr(function())
    except UserError as error:
        return str(error)


@pytest.fixture(scope="module")
def composer():
    return Composer("train")


@pytest.mark.parametrize(
    "overrides",
    [
        "seed=1 train.lr=1e-3 method.positions=[1,stage2] target='2019' sources=null rerun=true seed=2",
        "method.p=1 method=csu+mixup method.csu.p=0.1",
        "method=csu+mixup method.csu.p=0.1 backbone.mean=[0,0,0] recipe.dataset.image_size=[8,9]",
        "train.lr=1 train={lr:2}",
        "train={lr:2} train.lr=1",
        "train.lr=1 ~train.lr",
        "+train.x=1 train.x=2",
        "train.x=2 +train.x=1",
        "train.class_weights={a:2} train.class_weights=balanced",
        "train.epochs=${seed} seed=3",
        "seed=???",
        "backbone=timm backbone.name=vgg11",
        "backbone=timm",
        "train=3",
        "train.epoch=3",
        "seed.x=3",
        "method=absent seed=1",
        "seed=0,1",
    ],
)
def test_it_agrees_with_hydra(composer, overrides):
    overrides = overrides.split()
    quick = outcome(lambda: composer.values(overrides))
    with mock.patch.object(composer, "_from_base", return_value=None):
        assert quick == outcome(lambda: composer.values(overrides))


def test_it_composes_once_for_each_choice_of_files():
    composer = Composer("train")
    with mock.patch.object(composer, "compose", wraps=composer.compose) as compose:
        values = [composer.values([f"method={name}", f"seed={n}"]) for name in ("erm", "csu") for n in range(50)]
    assert compose.call_count == 2
    assert values[-1] == plain(Composer("train").compose(["method=csu", "seed=49"]))
