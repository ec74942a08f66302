"""From a command's words, a program's values and a user's files to settings."""

import json
import random
from datetime import date
from pathlib import Path

import pytest
import yaml

from dgbench import api
from tests.support.settings import settings_for

AWKWARD = [
    "a,b",
    "it's",
    'say "b"',
    "${x}",
    "\\${x}",
    "Jürgen",
    "[a]",
    "a=b",
    "end\\",
    "a b",
    "2019_01",
    "1.10",
    "null",
]
#: Its file has interpolations, which are filled in after the keys are set.
INTERPOLATED = "logger=wandb"


@pytest.fixture
def printed(dgbench):
    """The settings of each combination."""

    def call(*words):
        return list(map(yaml.safe_load, dgbench.train(*words, "print_config=true").out.strip().split("\n\n")))

    return call


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def test_a_users_files_win_and_a_later_folder_over_an_earlier(printed):
    for folder in ("first", "second"):
        write(f"{folder}/method/csu.yaml", f"name: {folder}\n_target_: dgbench.methods.erm.ERM")
    write("first/dataset/pacs.yaml", "# @package _global_\ndefaults: [demo, _self_]\ndataset: {name: mine}")
    write("first/recipe/csu_pacs.yaml", "defaults: [demo, _self_]\nname: mine")
    words = "method=csu", "dataset=pacs", "recipe=csu_pacs", "backbone.weights=none"
    (config,) = printed(*words, "--config-dir", "first", "-cd", "second")
    assert (config["method"]["name"], config["dataset"]["name"], config["recipe"]) == ("second", "mine", "mine")


def test_a_dict_sets_keys_of_the_chosen_file(printed, capsys):
    (config,) = printed("method=csu", "method={p:0.25}", "train={lr:0.5}", "train={epochs:9}")
    assert (config["method"]["name"], config["method"]["p"]) == ("csu", 0.25)
    assert (config["train"]["lr"], config["train"]["epochs"]) == (0.5, 9)
    api.train("method=csu", method={"p": 0.25}, train={"lr": 0.5, "epochs": 9}, print_config=True)
    assert yaml.safe_load(capsys.readouterr().out) == config


def test_range_and_glob_sweep(printed):
    configs = printed("-m", "seed=range(1,3)", "method=glob(*mix*,exclude=[*_*,efd*,cut*])")
    assert [(each["seed"], each["method"]["name"]) for each in configs] == [
        (seed, method) for seed in (1, 2) for method in ("mixstyle", "mixup")
    ]


def test_a_files_sweep_acts_under_m_and_gives_way_to_the_command(printed):
    params = {"seed": "range(2)", "method": "erm,csu"}
    write("own/study/mine.yaml", "# @package _global_\n" + yaml.dump({"hydra": {"sweeper": {"params": params}}}))
    words = "--config-dir", "own", "+study=mine"
    assert [len(printed(*words, *more)) for more in ([], ["-m"], ["hydra.mode=MULTIRUN"])] == [1, 4, 4]
    assert [each["seed"] for each in printed("-m", *words, "seed=7")] == [7, 7]


def test_cfg_shows_a_launchers_keys_also_from_a_users_file(dgbench):
    write("own/hydra/launcher/cluster.yaml", "defaults: [submitit_slurm]\npartition: gpu")
    words = "--config-dir", "own", "hydra/launcher=cluster", "+hydra.launcher.additional_parameters={mail-type:END}"
    keys = yaml.safe_load(dgbench.train(*words, "--cfg", "hydra", "-p", "hydra.launcher").out)
    assert (keys["partition"], keys["timeout_min"]) == ("gpu", 60)
    assert keys["additional_parameters"] == {"mail-type": "END"}
    assert yaml.safe_load(dgbench.train("--cfg", "job", "seed=3").out)["seed"] == 3


def test_a_word_may_name_a_variable_or_the_date(dgbench, monkeypatch):
    monkeypatch.setenv("PLACE", "there")
    assert settings_for("runs_dir=${oc.env:PLACE}/${now:%Y}").runs_dir == Path(f"there/{date.today().year}")


def test_a_file_may_name_a_key_that_the_command_gives(printed):
    write("own/preset/tied.yaml", "# @package _global_\ntrain:\n  epochs: ${seed}")
    assert printed("--config-dir", "own", "preset=tied", "seed=7")[0]["train"]["epochs"] == 7


@pytest.mark.parametrize("words", [[], [INTERPOLATED]])
def test_a_programs_values_arrive_unchanged(dgbench, capsys, words):
    path, weights = Path(*AWKWARD), dict.fromkeys(AWKWARD, 2.0)
    overrides = {"dataset.path": path, "train.class_weights": weights, "backbone.options.names": {"all": AWKWARD}}
    api.train(*words, target=AWKWARD, overrides=overrides, print_config=True)
    config = yaml.safe_load(capsys.readouterr().out)
    assert (config["target"], config["dataset"]["path"]) == (AWKWARD, str(path))
    assert (config["train"]["class_weights"], config["backbone"]["options"]) == (weights, {"names": {"all": AWKWARD}})


@pytest.mark.parametrize("seed", range(12))
def test_the_recorded_words_give_the_same_settings(dgbench, seed):
    draw = random.Random(seed)
    choices = {
        "method": ["csu", "conststyle", "csu+mixup"],
        "logger": ["none", "wandb"],
        "target": ["Café", "[2019_01,1.10]", "Real World", "'a,b'", "[it's,b]", "true"],
        "sources": ["null", "007", "[a, b]"],
        "dataset.path": [f"images/{name}" for name in AWKWARD],
        "runs_dir": ["~/runs", "123", "'null'", "my runs,2"],
        "dataset.image_size": ["64", "[32,48]"],
        "train.lr": ["1e-5", "0.30000000000000004", "1"],
        "train.class_weights": ["balanced", "{a:2,B_1:1e-5}", "{bénin:3}", json.dumps(dict.fromkeys(AWKWARD, 2))],
        "backbone.options.extra": ["{a:[1,null],b-c:'1'}", "''", "inf", "[[1],[true]]"],
    }
    settings = settings_for(*(f"{key}={draw.choice(values)}" for key, values in choices.items()))
    assert settings_for(*settings.words()) == settings
    assert settings_for("-m", *settings.words()) == settings
