import json
from functools import partial

import pytest

from dgbench.experiments.benchmark.contest import hold_contest
from dgbench.experiments.benchmark.workloads import python_command


def figures_of(dgbench, *arguments):
    result = dgbench.finish(dgbench.start("bench", "size=smoke", "device=cpu", *arguments))
    assert result.code == 0, result.out
    saved = json.loads((dgbench.folder / "bench.json").read_text())
    assert saved["hardware"]["name"] in result.out
    assert all(figure["what"] in result.out and figure["value"] for figure in saved["figures"])
    return saved


@pytest.mark.slow
def test_a_ratio_is_that_of_the_saved_rounds(dgbench):
    saved = figures_of(dgbench, "only=refit", "rounds=2")
    (contest,) = saved["contests"].values()
    pairs = zip(contest["rounds"]["conventional"], contest["rounds"]["dgbench"], strict=True)
    low, high = sorted(theirs["seconds"] / ours["seconds"] for theirs, ours in pairs)
    assert saved["figures"][1]["ratio"] == pytest.approx({"median": (low + high) / 2, "low": low, "high": high})


@pytest.mark.slow
def test_every_case_runs(dgbench):
    saved = figures_of(dgbench, "rounds=1")
    assert len(saved["contests"]) == 9
    assert [each["unit"] for each in saved["figures"] if each["case"] == "Start-up"] == [
        "s, with torch",
        *["s, without torch"] * 3,
    ]


@pytest.mark.slow
def test_a_contender_that_fails_leaves_the_others_their_times():
    contenders = {name: partial(python_command, ["-c", code]) for name, code in (("bad", "1/0"), ("good", ""))}
    contest = hold_contest("commands", contenders, rounds=2)
    assert "ZeroDivisionError" in contest.failures["bad"]
    assert len(contest.series("good")) == 2


@pytest.mark.parametrize(
    ("argument", "cure"), [("only=layer", "layers"), ("rounds=0", "rounds"), ("output=.", "must name a .json file")]
)
def test_a_mistake_is_refused_before_any_timing(dgbench, argument, cure):
    assert cure in dgbench.refused("bench", argument)
