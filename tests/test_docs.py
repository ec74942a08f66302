"""The manual's commands and programs are run, at the smoke budget and on stand-ins. Every link leads somewhere."""

import csv
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from functools import cached_property
from unittest import mock

import pytest
import timm
import yaml
from pandas import json_normalize
from safetensors.torch import save_file

from tests.support.clip import write_tiny_clip
from tests.support.commands import CHECKOUT
from tests.support.people import few_files, write_people
from tests.support.trees import write_tree

PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/*.md")),
    *sorted(CHECKOUT.glob("results/**/README.md")),
    CHECKOUT / "results/small-budgets.md",
]
#: These set up or are what runs this test, or belong to other programs.
NOT_RUN = ("scripts/setup.sh", "scripts/test.sh", "scripts/lint.sh", "wandb login", "source .venv/bin/activate")
#: Their commands build on each other, so each has a test of its own.
TUTORIAL, PAPER = CHECKOUT / "docs/tutorial.md", CHECKOUT / "docs/paper.md"
#: Of a command with one of these words, only the settings are checked. The launchers' and loggers' tests run them.
NEED_A_SERVICE = {"hydra/launcher=submitit_slurm", "logger=wandb"}
#: A command with one of these is run in full by the slow test only.
HEAVY = {"reproduce", "bench", "hydra/launcher=joblib"}

HELD_OUT = {"demo": "chalk", "pacs": "sketch", "folder": "c", "reid": "dukemtmc"}
TINY_CNN = ["backbone=tiny_cnn", "backbone.weights=none", "dataset.image_size=16"]
TINY_VIT = ["backbone=test_vit", "backbone.weights=vit.safetensors"]
TINY_VIT += ["backbone.mean=[0.5,0.5,0.5]", "backbone.std=[0.5,0.5,0.5]"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    lines += re.findall(r"`(dgbench data (?:download|check) [a-z]\w+|dgbench \w+ --help)`", page.read_text())
    return [shlex.split(line, comments=True) for line in lines if line.strip() and not line.startswith(NOT_RUN)]


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: str(page.relative_to(CHECKOUT)))


def changed(words, *changes):
    """The words, with these in place of any that set the same keys."""
    keys = {change.split("=")[0] for change in changes}
    return [*(word for word in words if word.split("=")[0] not in keys), *changes]


def is_heavy(command):
    return command[0] == "dgbench" and "--help" not in command and bool(HEAVY & set(command))


def write_stand_ins(folder, tree):
    """Small generated copies of the files and datasets that the manual mentions."""
    for name in ("examples", "results"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("IMAGES", "my_images", "other_images", "new_photos", "scans"):
        (folder / name).symlink_to(tree)
    (folder / "supplement").symlink_to(CHECKOUT / "results/demo")
    shutil.copy(next(tree.glob("*/*/*")), folder / "photo.jpg")

    lines = [f"{file},{file.parts[-2]},{file.parts[-3]}\n" for file in sorted(tree.glob("*/*/*"))]
    for name in ("sites.csv", "my_list.csv"):
        (folder / name).write_text("".join(["path,label,domain\n", *lines]))

    write_tree(folder / "data/PACS", ("art_painting", "cartoon", "photo", "sketch"), classes="abcdefg", count=6)
    shutil.make_archive(folder / "pacs", "zip", folder / "data", "PACS")
    write_people(folder / "data", few_files(people=20))
    save_file(timm.create_model("test_vit", img_size=32).state_dict(), folder / "vit.safetensors")

    job = folder / "SWEEP_DIR/job"
    job.mkdir(parents=True)
    arguments = {"dataset": "PACS", "algorithm": "ERM", "test_envs": [0], "trial_seed": 0, "hparams_seed": 0}
    scores = {f"env{domain}_{split}_acc": 0.5 for domain in range(4) for split in ("in", "out")}
    (job / "results.jsonl").write_text(json.dumps(scores | {"args": arguments, "hparams": {}, "step": 0}))
    (job / "done").write_text("done")


def cut_down(words):
    """A training at the smoke budget, with a tiny backbone and one held-out domain."""
    given = dict(word.split("=", 1) for word in words if "=" in word)
    changes = ["budget=smoke", *(TINY_VIT if given.get("recipe") in ("probe", "lora", "finetune_vit") else TINY_CNN)]
    if given.get("recipe") in ("zero_shot", "anchored_probe"):
        changes = ["budget=smoke", "backbone=tiny_clip", "--config-dir=clip"]
    if not {"target", "holdout"} & given.keys():
        changes.append(
            "target=night"
            if "shapes" in given.get("dataset.path", "")
            else f"target={HELD_OUT[given.get('dataset', 'demo')]}"
        )
    if "train.steps" in given:
        changes += ["train.steps=4", "train.eval_every=2", "train.batch_per_domain=20"]
    if "holdout" in given:  # ten held-out sets for each setting
        changes += ["train.epochs=1", "dataset.domains=[chalk,photo,print]"]
    if "speed" in given:  # compiling takes minutes on a CPU
        changes.append("speed.compile=none")
    if "runs_dir" in given:  # the recorded runs are not on the stand-ins
        changes.append("runs_dir=runs")
    return changed(words, *changes)


class Reader:
    """Types the manual's commands in a folder that has what they mention. The heavy ones run dry, unless `thorough`."""

    def __init__(self, dgbench, tree, thorough=False):
        self.dgbench, self.tree, self.thorough = dgbench, tree, thorough
        write_stand_ins(dgbench.folder, tree)

    @cached_property
    def run_id(self):
        """Of a run for the commands that take one. Its seed tells it from the manual's own."""
        self.dgbench.train(*cut_down(["dataset=folder", f"dataset.path={self.tree}", "recipe=demo", "seed=7"]))
        (record,) = (each for each in self.dgbench.records() if each["seed"] == 7)
        return record["run_id"]

    def type(self, program, *words):
        if program == "dgbench":
            action = getattr(self, words[0], None) if "--help" not in words else None
            action(*words[1:]) if action else self.as_it_stands(*words)
        elif program == "python":
            self.example(*words)
        else:
            self.script(program, *words)

    def as_it_stands(self, *words):
        """On a page that has trained a model to use, with that one."""
        own = [
            each["run_id"] for each in self.dgbench.records() if not each["targets"] and "shapes" in str(each["config"])
        ]
        self.dgbench.ok(
            *(f"run={own[0] if own else self.run_id}" if word.startswith("run=") else word for word in words)
        )

    def train(self, *words, command="train"):
        dry = NEED_A_SERVICE & set(words) or (HEAVY & set(words) and not self.thorough)
        if dry or "print_config=true" in words:
            printed = self.dgbench.ok(command, *changed(words, "backbone.weights=none", "print_config=true"))
            assert "epochs:" in printed.out
        else:
            if "backbone=tiny_clip" in cut_down(words) and not (self.dgbench.folder / "clip").exists():
                write_tiny_clip(self.dgbench.folder / "clip")
            self.dgbench.ok(command, *cut_down(words))
            assert {record["status"] for record in self.dgbench.records()} == {"done"}

    def fit(self, *words):
        """With time for the first candidate only. Its export takes long, and has tests of its own."""
        with mock.patch("dgbench.fitting.shipping.write_onnx"):
            assert "expect" in self.dgbench.ok("fit", *changed(words, "minutes=0.001")).out

    def merge(self, *words):
        self.train(*words, command="merge")

    def report(self, *words):
        has_its_runs = any(word.startswith(("choose", "runs_dir", "domainbed", "metric=mAP")) for word in words)
        self.dgbench.ok("report", *words, *([] if has_its_runs else ["runs_dir=results/runs"]))

    def reproduce(self, *words):
        words = [word.replace("experiment=all", "experiment=csu_fig1") for word in words]  # test_papers has them all
        fewer = ["draws=2", "trials=1"] if "experiment=domainbed_pacs" in words else ["seeds=[0]"]
        words = changed(words, "budget=smoke", "backbone=tiny_cnn", "backbone.weights=none", *fewer)
        # Verifying needs the real images, and the digits have no stand-in.
        trains = self.thorough and not {"verify=true", "experiment=results/plans/digits.yaml"} & set(words)
        self.dgbench.ok("reproduce", *(words if trains else changed(words, "dry_run=true")))

    def runs(self, *words):
        run_id, listing = self.run_id, self.dgbench.ok("runs", *words).out
        assert (run_id[:6] in listing) == (not words)

    def bench(self, *words):
        if self.thorough:
            self.dgbench.ok("bench", *changed(words, "size=smoke", "rounds=1"))

    def check(self, *words):
        self.dgbench.ok("check", *words, "only=repeats_under_a_seed")

    def data(self, action, *words):
        if action == "download":  # it needs the internet
            assert words[0] in self.dgbench.ok("data", "list").out.split()
        elif action == "import":
            self.dgbench.ok("data", action, *words, "data_root=imported")
        else:
            self.dgbench.ok("data", action, *words)

    def example(self, path, *words):
        subprocess.run([sys.executable, path, *words], check=True)

    def script(self, path, *words):
        """In a copy whose installation only prints the commands that it is given, which are then typed in turn."""
        copy = self.dgbench.folder / "clone"
        shutil.copytree(CHECKOUT / "scripts", copy / "scripts", dirs_exist_ok=True)
        (copy / ".venv/bin").mkdir(parents=True, exist_ok=True)
        stand_ins = {
            "scripts/setup.sh": "",
            "scripts/test.sh": "",
            ".venv/bin/python": 'test "$2" = dgbench && exec .venv/bin/dgbench "${@:3}"; [[ $1 = -[cm] || -f $1 ]]',
        }
        for name, body in (stand_ins | {".venv/bin/dgbench": 'printf "%q " dgbench "$@"; echo'}).items():
            (copy / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (copy / name).chmod(0o755)
        for line in subprocess.check_output([path, *words], cwd=copy, text=True).splitlines():
            self.type(*shlex.split(line))


@pages_with(lambda page: page not in (TUTORIAL, PAPER) and commands(page))
def test_the_commands_work(dgbench, tree, page):
    reader = Reader(dgbench, tree)
    for command in commands(page):
        print(shlex.join(command))
        reader.type(*command)


@pytest.mark.slow
@pages_with(lambda page: page != PAPER and any(map(is_heavy, commands(page))))
def test_the_heavy_commands_work(dgbench, tree, page):
    reader = Reader(dgbench, tree, thorough=True)
    for command in filter(is_heavy, commands(page)):
        print(shlex.join(command))
        reader.type(*command)


def test_a_wrong_command_would_be_noticed(dgbench, tree):
    reader = Reader(dgbench, tree)
    for command in ("train method.alhpa=1", "data download pax", "report rule=best", "tarin"):
        with pytest.raises(AssertionError):
            reader.type("dgbench", *command.split())


@pages_with(lambda page: blocks(page, "python"))
def test_the_programs_run(dgbench, tree, page, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setenv("PYTHONPATH", "")
    reader, defined = Reader(dgbench, tree), {"model": timm.create_model("resnet18")}
    for program in blocks(page, "python"):
        exec(program.replace("e57ee6", reader.run_id) if "e57ee6" in program else program, defined)
    for name in (each for each in defined if each.startswith("test_")):
        defined[name]()


@pages_with(bool)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert os.path.lexists(file), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target


def test_the_generated_pages_are_current():
    script = runpy.run_path(str(CHECKOUT / "scripts/render_docs.py"))
    assert script["keys_page"]() == (CHECKOUT / "docs/keys.md").read_text()
    assert script["commands_page"]() == (CHECKOUT / "docs/commands.md").read_text()


def test_every_key_of_train_is_on_its_page():
    config, page = (
        yaml.safe_load((CHECKOUT / "configs/train.yaml").read_text()),
        (CHECKOUT / "docs/keys.md").read_text(),
    )
    del config["defaults"], config["weights_settings"], config["hydra"]
    assert [key for key in json_normalize(config) if f"| `{key}` |" not in page] == []


def follow(dgbench, page, **changes):
    """Its commands in turn, with further words for some of dgbench's. Returns what each of those printed last."""
    (dgbench.folder / "examples").symlink_to(CHECKOUT / "examples")
    printed = {}
    for program, *words in commands(page):
        if program == "dgbench":
            printed[words[0]] = dgbench.ok(*changed(words, *changes.get(words[0], ()))).out
        else:
            subprocess.run([program.replace("python", sys.executable), *words], stdin=subprocess.DEVNULL, check=True)
    return printed


@pytest.mark.slow
def test_the_tutorial_ends_in_a_strong_model(dgbench):
    """With the first two candidates, which need no download."""
    catalogue = yaml.safe_load((CHECKOUT / "configs/fit.yaml").read_text())
    (dgbench.folder / "fit.yaml").write_text(yaml.safe_dump({"candidates": catalogue["candidates"][:2]}))
    follow(dgbench, TUTORIAL, fit=["--config-dir=."], evaluate=["output=scores.csv"])
    (line,) = csv.DictReader((dgbench.folder / "scores.csv").open())
    assert float(line["accuracy"]) > 90


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_method_gets_its_tables_typeset_and_its_folder_verifies(dgbench):
    """Only its trainings are cut down."""
    (dgbench.folder / "paper.tex").write_text(*blocks(PAPER, "latex"))
    quick = ["dataset.limit=32", "train.epochs=2", "seed=0"]
    printed = follow(dgbench, PAPER, train=quick, reproduce=quick, check=["only=learns"])
    assert len(list(dgbench.folder.glob("supplement/tables-*.tex"))) == 5
    assert "Overfull" not in (dgbench.folder / "paper.log").read_text(errors="replace")
    assert re.search(r"(\d+) of \1 cells match", printed["reproduce"])
