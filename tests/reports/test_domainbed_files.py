"""Files as DomainBed's users leave them. The numbers are made up."""

import json

import pytest

from dgbench.common.hashing import seed_hash
from tests.support.reports import lines, markdown


def start(percent, target=0, last=5000, trial=0, draw=0, resolved=None, **arguments):
    """The lines of one command. The untrained network scores 11, and later checkpoints validate ever better."""
    args = {"dataset": "PACS", "algorithm": "ERM", "test_envs": [target], "trial_seed": trial, "hparams_seed": draw}
    args |= {"task": "domain_generalization", "steps": None, "seed": 0, **arguments}
    args = {key: value for key, value in args.items() if value != "absent"}
    found = []
    for step in sorted({*range(0, last, 300), last}):
        scores = {f"env{n}_in_acc": percent / 100 if step else 0.11 for n in range(4)}
        scores |= {f"env{n}_out_acc": percent / 200 + step / 1e5 for n in range(4)}
        found.append(json.dumps({"args": args, "hparams": {"lr": 5e-5} | (resolved or {}), "step": step, **scores}))
    return found


@pytest.fixture
def write(tmp_path):
    def folder(name, *starts, under="sweep"):
        (path := tmp_path / under / name).mkdir(parents=True)
        (path / "results.jsonl").write_text("".join(f"{line}\n" for each in starts for line in each))
        (path / "done").write_text("done")
        return path

    return folder


def cells(dgbench, *keys, arguments=()):
    found = [line for line in lines(dgbench, "domainbed=sweep", *arguments) if line["mean"]]
    return sorted((round(float(line["mean"]), 1), *(line[key] for key in keys)) for line in found)


@pytest.mark.parametrize("aborted_at", [0, 600, 4800])
def test_an_aborted_start_never_replaces_a_finished_run(dgbench, write, aborted_at):
    write("out", start(20, last=300), start(80), start(30, last=aborted_at))
    assert cells(dgbench) == [(80,)]
    assert "stopped before their last step: 2 (out)" in markdown(dgbench, "domainbed=sweep")


@pytest.mark.parametrize("own", [{"last": 4800, "task": "absent"}, {"last": 15000}, {"last": 1000, "steps": 1001}])
def test_other_versions_and_lengths_end_elsewhere(dgbench, write, own):
    write("out", start(80, **own), start(30, **own | {"last": 600}))
    assert cells(dgbench) == [(80,)]


def test_a_done_that_is_left_from_a_deleted_run_does_not_count(dgbench, write):
    write("a", start(80))
    write("b", start(30, target=1, last=0))
    write("c", start(30, target=2, last=600, steps=1001))
    assert cells(dgbench) == [(80,)]


@pytest.mark.parametrize("at_once", [False, True])
def test_each_run_of_one_file_counts(dgbench, write, at_once):
    starts = [start(60), start(70, target=1), start(80, algorithm="IRM")]
    write("train_output", *(zip(*starts, strict=True) if at_once else starts), start(30, target=2, last=300))
    assert cells(dgbench, "method", "target") == [
        (60, "ERM", "art_painting"),
        (70, "ERM", "cartoon"),
        (80, "IRM", "art_painting"),
    ]


def test_a_resumed_run_keeps_its_first_checkpoints(dgbench, write):
    best_early = [line.replace("0.403", "0.9") for line in start(80, last=900)]
    write("out", best_early, start(70)[2:])
    assert cells(dgbench) == [(80,)]


def test_a_damaged_line_costs_only_the_run_that_it_is_of(dgbench, write):
    write("killed", start(30, last=300), ['{"args": {"data'], start(80))
    holed = start(70, target=1)
    write("holed", holed[:5], ["\0" * 9], holed[6:])
    assert cells(dgbench) == [(80,)]
    assert "lost a checkpoint to a damaged line: 1 (holed)" in markdown(dgbench, "domainbed=sweep")


def test_a_forks_own_argument_makes_rows_unless_it_is_chosen_or_only_says_where(dgbench, write):
    for trial in range(2):
        write(f"a{trial}", start(70 + trial, trial=trial, beta=0.0, gpu=trial, wandb_name=f"a{trial}"))
        write(f"b{trial}", start(80 + trial, trial=trial, beta=0.01, gpu=2))
    assert cells(dgbench, "arguments.beta", "n") == [(70.5, "0.0", "2"), (80.5, "0.01", "2")]
    assert cells(dgbench, arguments=["arguments.beta=0"]) == [(70.5,)]
    assert cells(dgbench, "n", arguments=["choose=arguments.beta"]) == [(80.5, "2")]


def test_an_edited_default_makes_rows_also_between_trials(dgbench, write):
    write("a", start(70))
    write("b", start(80, trial=1, resolved={"lr": 0.001}))
    assert cells(dgbench, "arguments.lr") == [(70, "5e-05"), (80, "0.001")]


def test_an_edited_constant_takes_its_draws_along_and_drawn_values_make_no_rows(dgbench, write):
    for draw in range(3):
        for base, heat in [(70, 1), (80, 2)]:
            write(f"{draw}-{heat}", start(base + draw, draw=draw, resolved={"lr": draw / 10, "heat": heat}))
    assert cells(dgbench, "arguments.heat") == [(72, "1"), (82, "2")]


def test_an_edited_switch_is_noticed_in_any_draw(dgbench, write):
    write("a", start(70, draw=1))
    write("b", start(80, draw=2, resolved={"data_augmentation": False}))
    assert "ERM arguments.data_augmentation=false | 80.0" in markdown(dgbench, "domainbed=sweep")
    assert cells(dgbench) == [(70,), (80,)]


def test_one_run_with_an_edited_rate_leaves_the_search_whole(dgbench, write):
    for target in range(2):
        write(f"default{target}", start(71, target))
        write(f"drawn{target}", start(70, target, draw=1, resolved={"lr": 0.1}))
    write("edited", start(90, resolved={"lr": 0.001}))
    assert cells(dgbench) == [(71,), (71,), (90,)]


def test_seeds_that_were_varied_by_hand_are_averaged_and_do_not_compete(dgbench, write):
    write("train_output", *(start(percent, seed=seed) for seed, percent in [(41, 60), (42, 70), (43, 80)]))
    write("of_a_sweep", start(50, seed=seed_hash("PACS", "ERM", [0], 0, 0)))
    assert cells(dgbench, "n") == [(50, "1"), (70, "3")]


def test_like_commands_in_two_folders_stay_apart_and_a_copy_counts_once(dgbench, write):
    for draw in range(2):
        write(f"before/{draw}", start(70 + draw, draw=draw))
        write(f"after/{draw}", start(80 + draw, draw=draw))
    write("after/copy", start(80))
    assert cells(dgbench, "arguments.sweep") == [(71, "before"), (81, "after")]


def test_links_are_followed_once_and_never_upwards(dgbench, write, tmp_path):
    write("first", start(70))
    write("other_sweep", start(99, draw=2), under=".")
    links = {"second": write("second", start(90, draw=1), under="disk"), "same": "first", "up": "..", "gone": "nowhere"}
    for name, place in links.items():
        (tmp_path / "sweep" / name).symlink_to(place)
    assert cells(dgbench) == [(90,)]
    text = markdown(dgbench, "domainbed=sweep")
    assert "not there: 1 (gone)" in text
    assert "repeated or copied" not in text


def test_adaptation_has_a_table_of_its_own(dgbench, write):
    write("plain", start(70, uda_holdout_fraction=0.1))
    write("adapted", start(80, uda_holdout_fraction=0.1, task="domain_adaptation"))
    plain, adapted = markdown(dgbench, "domainbed=sweep").split("for domain adaptation")
    assert ["70.0" in plain, "unlabelled" in plain, "80.0" in plain] == [True, False, False]
    assert ["80.0" in adapted, "unlabelled" in adapted] == [True, True]


@pytest.mark.parametrize(
    ("own", "said"),
    [
        ({"dataset": "ColoredMNIST", "resolved": {"resnet50_augmix": True}}, "mnist_cnn (weights none)"),
        ({"resolved": {"vit": True, "dinov2": True}}, "LVD-142M"),
        ({"resolved": {"backbone": "DeiT"}}, "DeiT (weights unrecorded)"),
    ],
)
def test_the_network_is_the_one_that_trained(dgbench, write, own, said):
    write("out", start(70, **own))
    text = markdown(dgbench, "domainbed=sweep")
    assert said in text
    assert "ImageNet" not in text


def test_a_short_run_is_not_called_full(dgbench, write):
    write("out", start(70, last=1000, steps=1001))
    assert "in full" not in markdown(dgbench, "domainbed=sweep")


def test_an_empty_file_is_said_to_be(dgbench, write):
    write("out")
    assert "hold no checkpoint in DomainBed's format: 1 (out)" in dgbench.refused("report", "domainbed=sweep")
