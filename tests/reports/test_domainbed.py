"""DomainBed's selection rules, on sweeps that are written here in its format."""

import json

import pytest

from tests.support.reports import lines, markdown


@pytest.fixture
def write(tmp_path):
    """Writes a run. Each checkpoint maps such names as `0_in` to percentages, and the rest are 50."""

    def run(held_out, *checkpoints, draw=0, trial=0, done=True, name=None, **arguments):
        folder = tmp_path / "sweep" / (name or f"run{len(list(tmp_path.glob('sweep/*')))}")
        folder.mkdir(parents=True, exist_ok=True)
        args = {"dataset": "VLCS", "algorithm": "ERM", "test_envs": held_out, "trial_seed": trial, "hparams_seed": draw}
        with (folder / "results.jsonl").open("a") as file:
            for number, percentages in enumerate(checkpoints):
                splits = [f"{domain}_{split}" for domain in range(4) for split in ("in", "out")]
                line = {f"env{split}_acc": percentages.get(split, 50) / 100 for split in splits}
                print(json.dumps(line | {"args": args | arguments, "hparams": {}, "step": 300 * number}), file=file)
        if done:
            (folder / "done").write_text("done")
        return folder / "results.jsonl"

    return run


def scores(dgbench, *arguments):
    return [pytest.approx(float(line["mean"])) for line in lines(dgbench, "domainbed=sweep", *arguments)]


def test_training_domain_takes_the_best_mean_of_the_sources_out_splits(dgbench, write):
    write([0], {"0_in": 1, "1_out": 80}, {"0_in": 2, "2_out": 70, "3_out": 70}, {"0_in": 3, "0_out": 99, "1_in": 99})
    write([0], {"0_in": 4, "1_out": 85}, {}, {}, draw=1)
    assert scores(dgbench) == scores(dgbench, "rule=training_domain") == [2]


def test_a_tie_goes_to_the_earliest_checkpoint_and_then_to_the_highest_draw(dgbench, write):
    for draw in (1, 2, 0):
        write([0], {"0_in": 10 + draw}, {"0_in": 20 + draw}, draw=draw)
    assert scores(dgbench) == [12]


def test_test_domain_looks_at_the_last_checkpoint_alone(dgbench, write):
    write([0], {"0_in": 1, "0_out": 99}, {"0_in": 90, "0_out": 60})
    write([0], {"0_in": 3, "0_out": 10}, {"0_in": 4, "0_out": 70}, draw=1)
    assert scores(dgbench, "rule=test_domain") == [4]
    assert "not a fair score" in markdown(dgbench, "domainbed=sweep", "rule=test_domain")


def test_leave_one_domain_out_takes_the_mean_over_the_sources_and_needs_them_all(dgbench, write):
    write([0], {"0_in": 1, "1_out": 99}, {"0_in": 2}, {"0_in": 3})
    write([0, 1], {"0_in": 99, "1_out": 99}, {"1_in": 60}, {"1_in": 70})
    write([0, 2], {}, {}, {})
    write([0, 3], {}, {}, {"3_in": 10})
    write([0], {"0_in": 4}, {}, {}, draw=1)
    write([0, 1], {"1_in": 99}, {}, {}, draw=1)
    assert scores(dgbench, "rule=leave_one_domain_out") == [2]


def test_its_error_bar_is_named_and_domains_have_its_order(dgbench, write):
    for trial, accuracy in enumerate([60, 70, 80]):
        write([2], {"2_in": accuracy}, trial=trial)
    (ours,), (theirs,) = (lines(dgbench, "domainbed=sweep", *error) for error in ([], ["error=domainbed"]))
    assert (ours["method"], ours["dataset"], ours["target"]) == ("ERM", "vlcs", "sun")
    assert [float(ours["std"]), float(theirs["std"])] == pytest.approx([10, (200 / 3) ** 0.5 / 3**0.5], abs=1e-3)
    assert "DomainBed's standard error" in markdown(dgbench, "domainbed=sweep", "error=domainbed")


def test_unfinished_and_restarted_runs_are_reported(dgbench, write):
    write([0], {"0_in": 1, "1_out": 99}, draw=1, done=False, name="killed")
    write([0], {"0_in": 2, "1_out": 99}, {}, name="again")
    write([0], {"0_in": 3, "1_out": 60}, {}, name="again")
    assert scores(dgbench) == [3]
    text = markdown(dgbench, "domainbed=sweep")
    assert "Left out, as they lack the file \\`done\\`: 1 (killed)" in text
    assert "only the last counts: 1 (again)" in text


def test_runs_with_other_arguments_stay_apart(dgbench, write):
    write([0], {"0_in": 1})
    write([0], {"0_in": 2}, hparams='{"lr": 0.1}')
    assert sorted(float(line["mean"]) for line in lines(dgbench, "domainbed=sweep")) == [1, 2]
    assert "The runs of ERM have different arguments" in markdown(dgbench, "domainbed=sweep")


def test_a_sweep_gets_statistics_and_plots(dgbench, write, tmp_path):
    for trial in range(3):
        for target in range(4):
            write([target], {}, {}, trial=trial)
            write([target], {f"{target}_in": 54 + trial}, {}, trial=trial, algorithm="IRM")
    assert "+5.0 \\[+2.5, +7.5\\]" in markdown(dgbench, "domainbed=sweep")
    dgbench.ok("report", "domainbed=sweep", "plot=bars", "output=sweep.html")
    assert "<img" in (tmp_path / "sweep.html").read_text()


def test_mistakes(dgbench, write):
    assert "holds no results.jsonl" in dgbench.refused("report", "domainbed=sweep")
    write([0], {}, done=False)
    assert "they lack the file `done`" in dgbench.refused("report", "domainbed=sweep")
    assert "Set rule to training_domain" in dgbench.refused("report", "domainbed=sweep", "rule=last")
