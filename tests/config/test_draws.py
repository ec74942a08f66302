"""DomainBed's random search. The expected values come from its own registry."""

import pytest

from dgbench.common.errors import UserError
from tests.support.settings import settings_for

DOMAINBED = ("dataset=pacs", "recipe=domainbed", "backbone.weights=none")
MINE = """name: mine
_target_: dgbench.methods.sd.SD
weight: null
options:
  weight: {type: non_negative, default: 0.1, search: %s}
"""


def drawn(*overrides):
    train = settings_for(*DOMAINBED, *overrides).train
    return train.lr, train.weight_decay, train.batch_per_domain, train.dropout


@pytest.mark.parametrize(
    ("draw", "trial", "version", "expected"),
    [
        (0, 1, "published", (5e-5, 0, 32, 0)),
        (1, 0, "published", (5.078129e-5, 4.641013e-4, 44, 0.1)),
        (1, 0, "master", (2.702893e-5, 4.483288e-4, 39, 0.5)),
        (2, 0, "master", (5.684190e-5, 5.100224e-3, 25, 0.5)),
        (1, 1, "master", (2.235256e-5, 1.996732e-6, 8, 0.5)),
    ],
)
def test_the_draws_are_domainbeds_for_every_method(draw, trial, version, expected):
    for method in ("erm", "irm", "csu+coral"):
        values = drawn(f"draw={draw}", f"seed={trial}", f"recipe.draws={version}", f"method={method}")
        assert values == pytest.approx(expected, rel=1e-6)


def test_a_key_that_is_given_is_kept_and_moves_no_other():
    assert drawn("draw=1", "train.lr=0.5") == (0.5, *drawn("draw=1")[1:])


def test_a_number_of_steps_is_drawn_whole():
    assert isinstance(settings_for(*DOMAINBED, "method=eqrm", "draw=3").method.options["burn_in"], int)


def test_a_recipe_without_a_search_refuses_a_draw():
    with pytest.raises(UserError, match="Leave out draw, or set recipe=domainbed"):
        settings_for("dataset=demo", "draw=1")


def test_a_plug_in_declares_its_range_and_is_searched_like_the_rest(dgbench, tmp_path):
    (tmp_path / "own/method").mkdir(parents=True)
    command = ["train", "--config-dir", "own", *DOMAINBED, "method=mine", "draw=4", "print_config=true"]
    (tmp_path / "own/method/mine.yaml").write_text(MINE % "{log10: [-5, -1]}")
    expected = settings_for(*DOMAINBED, "method=sd", "draw=4").method.options["weight"]
    assert f"weight: {expected}" in dgbench.ok(*command).out
    (tmp_path / "own/method/mine.yaml").write_text(MINE % "{log10: [-5, -1], choice: [1]}")
    assert "give one of choice, uniform, log10 and log2" in dgbench.refused(*command)
