"""Every method trains as it did. A change that should not alter the maths must leave these alone."""

import json
import subprocess

import pytest

from scripts.compare_weights import CHECKOUT, all_cases, compare
from tests.support.released import PINS, losses, pinned_commands

RECORDED = json.loads(PINS.read_text())
#: Other vector instructions moved a loss by up to 0.04%. The slow test allows no difference.
TOLERANCE = 0.01


@pytest.mark.parametrize("name", pinned_commands())
def test_it_has_the_recorded_run_id_and_losses(dgbench, name):
    dgbench.ok(*pinned_commands()[name])
    assert dgbench.record()["run_id"] == RECORDED[name]["run_id"]
    assert losses(dgbench.record()) == pytest.approx(RECORDED[name]["losses"], rel=TOLERANCE)


@pytest.mark.parametrize("name", [name for name in RECORDED if name != "erm"])
def test_a_method_that_did_nothing_would_miss_its_pin(name):
    """If a new method fails here, give it STRONG_OPTIONS in scripts/compare_weights.py."""
    assert RECORDED["erm"]["losses"] != pytest.approx(RECORDED[name]["losses"], rel=4 * TOLERANCE)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "least_cases"), [("d952061", 24), ("aa20b79", 47)])
def test_on_one_machine_it_trains_what_a_release_trains_to_the_bit(tmp_path, release, least_cases):
    if subprocess.run(["git", "cat-file", "-e", release], cwd=CHECKOUT).returncode:
        pytest.skip("needs the project's git history")
    found = compare(release, all_cases(), tmp_path)
    assert {name: differences for name, differences in found.items() if differences} == {}
    assert len(found) >= least_cases
