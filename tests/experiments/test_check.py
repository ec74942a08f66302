import pytest

from dgbench.check import check_method
from dgbench.experiments.conformance import CHECKS

FAULTS = {
    "Unlearning": "learns",
    "OwnGenerator": "repeats_under_a_seed",
    "DropsAtTestTime": "predicts_deterministically",
    "CentresTheTestBatch": "predicts_deterministically",
    "CountsInAnAttribute": "resumes_exactly",
    "DividesByTheBatchDeviation": "survives_awkward_batches",
    "AssumesFloat32": "works_under_autocast",
    "ReadsTheTarget": "never_sees_the_target",
    "ClaimsAnyLabels": "suits_its_label_kinds",
}


def target(fault):
    return f"method._target_=tests.experiments.faulty_methods.{fault}"


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize(
    ("fault", "check"),
    [pytest.param(*each, marks=[pytest.mark.slow] if "learns" in each else []) for each in FAULTS.items()],
)
def test_a_fault_fails_its_check(fault, check):
    with pytest.raises(AssertionError, match=f"FAILED  {check}"):
        check_method("erm", target(fault), only=[check])


def test_every_check_has_a_fault_here():
    assert set(FAULTS.values()) == set(CHECKS)


def test_the_command_goes_on_after_a_failure_and_shows_a_crash(dgbench):
    result = dgbench("check", "method=erm", target("AssumesFloat32"))
    assert (result.code, result.out.count("FAILED"), result.out.count("passed")) == (1, 1, len(CHECKS) - 1)
    assert "faulty_methods.py" in result.err


def test_an_unrepeatable_method_is_not_accused_of_reading_the_target(dgbench):
    result = dgbench("check", "method=erm", target("OwnGenerator"), "only=[repeats_under_a_seed,never_sees_the_target]")
    assert "never_sees_the_target: This cannot be told" in result.out


def test_mistakes_are_named(dgbench):
    assert "Did you mean learns?" in dgbench.refused("check", "method=erm", "only=learn")
    assert "method=" in dgbench.refused("check")
