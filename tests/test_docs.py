"""Every command and program in the manual is run: at a small budget, or dry. Every link leads somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
import timm
import yaml

from dgbench.cli.data_arguments import parse_data_arguments
from dgbench.reports.records import flat
from tests.support.commands import CHECKOUT
from tests.support.settings import names

PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/*.md")),
    *sorted(CHECKOUT.glob("results/**/README.md")),
]
#: These set up or are what runs this test, or belong to other programs.
NOT_RUN = ("scripts/test.sh", "scripts/lint.sh", "wandb login", "source .venv/bin/activate")
#: Its commands build on each other, so it has a test of its own.
TUTORIAL = CHECKOUT / "docs/tutorial.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    lines += re.findall(r"`(dgbench data (?:download|check) [a-z]\w+|dgbench \w+ --help)`", page.read_text())
    return [shlex.split(line, comments=True) for line in lines if line.strip() and not line.startswith(NOT_RUN)]


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: str(page.relative_to(CHECKOUT)))


class Reader:
    """Types the manual's commands in a folder that has what they mention."""

    def __init__(self, dgbench, tree):
        self.dgbench, self.tree = dgbench, tree
        self.small = ["dataset=folder", f"dataset.path={tree}", "recipe=demo", "budget=smoke"]
        for name in ("examples", "results"):
            shutil.copytree(CHECKOUT / name, dgbench.folder / name)
        for name in ("IMAGES", "my_images", "other_images", "new_photos"):
            (dgbench.folder / name).symlink_to(tree)
        (dgbench.folder / "supplement").symlink_to(CHECKOUT / "results/demo")
        shutil.copy(next(tree.glob("*/*/*")), dgbench.folder / "photo.jpg")

    def run_id(self):
        self.dgbench.train(*self.small, "target=c")
        return next(record["run_id"] for record in self.dgbench.records() if record["targets"] == ["c"])

    def type(self, program, *words):
        if program == "dgbench":
            action = getattr(self, words[0], None) if "--help" not in words else None
            action(*words[1:]) if action else self.as_it_stands(*words)
        else:
            self.script(program, *words)

    def as_it_stands(self, *words):
        self.dgbench.ok(*(f"run={self.run_id()}" if word.startswith("run=") else word for word in words))

    def train(self, *words):
        if "holdout=1,2" in words:  # the report that follows needs its runs
            self.dgbench.train(*words, *self.small, "train.epochs=1")
        else:
            offline = [] if any("backbone.weights" in word for word in words) else ["backbone.weights=none"]
            assert "epochs:" in self.dgbench.train(*words, *offline, "print_config=true").out

    def merge(self, *words):
        assert "epochs:" in self.dgbench.ok("merge", *words, "backbone.weights=none", "print_config=true").out

    def report(self, *words):
        if "metric=mAP" in words or "domainbed=SWEEP_DIR" in words:
            self.dgbench.ok("report", *words, "--cfg", "job")
        else:
            measured = (
                [] if any(word.startswith(("choose", "runs_dir")) for word in words) else ["runs_dir=results/runs"]
            )
            self.dgbench.ok("report", *words, *measured)

    def reproduce(self, *words):
        words = [word.replace("experiment=all", "experiment=csu_fig1") for word in words]  # test_papers has them all
        self.dgbench.ok("reproduce", *words, "dry_run=true", "backbone=tiny_cnn", "backbone.weights=none")

    def runs(self, *words):
        self.run_id()
        self.dgbench.ok("runs", *words)

    def bench(self, *words):
        self.dgbench.ok("bench", *words, "--cfg", "job")

    def check(self, *words):
        self.dgbench.ok("check", *words, "only=repeats_under_a_seed")

    def data(self, *words):
        if words[0] == "list":
            self.dgbench.ok("data", *words)
        else:  # they need the internet, or gigabytes
            assert parse_data_arguments(words).dataset in names("dataset")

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


@pages_with(lambda page: page != TUTORIAL and commands(page))
def test_the_commands_work(dgbench, tree, page):
    reader = Reader(dgbench, tree)
    for command in commands(page):
        print(shlex.join(command))
        reader.type(*command)


def test_a_wrong_command_would_be_noticed(dgbench, tree):
    reader = Reader(dgbench, tree)
    for command in ("train method.alhpa=1", "bench round=3", "data download pax", "report rule=best", "tarin"):
        with pytest.raises(AssertionError):
            reader.type("dgbench", *command.split())


@pages_with(lambda page: blocks(page, "python"))
def test_the_programs_run(dgbench, tree, page, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setenv("PYTHONPATH", "")
    reader, defined = Reader(dgbench, tree), {"model": timm.create_model("resnet18")}
    for program in blocks(page, "python"):
        exec(program.replace("e57ee6", reader.run_id()) if "e57ee6" in program else program, defined)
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
    script = runpy.run_path(CHECKOUT / "scripts/render_docs.py")
    assert script["keys_page"]() == (CHECKOUT / "docs/keys.md").read_text()
    assert script["commands_page"]() == (CHECKOUT / "docs/commands.md").read_text()


def test_every_key_of_train_is_on_its_page():
    config, page = (
        yaml.safe_load((CHECKOUT / "configs/train.yaml").read_text()),
        (CHECKOUT / "docs/keys.md").read_text(),
    )
    del config["defaults"], config["weights_settings"]
    assert [key for key in flat(config) if f"| `{key}` |" not in page] == []


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tutorial_leads_from_a_folder_to_a_pdf(dgbench, tree):
    """Only its trainings are cut down, and start from no weights."""
    (dgbench.folder / "examples").symlink_to(CHECKOUT / "examples")
    (dgbench.folder / "paper.tex").write_text(*blocks(TUTORIAL, "latex"))
    for program, *words in commands(TUTORIAL)[1:]:  # the first is the README's too
        if program == "dgbench":
            quick = ["backbone=tiny_cnn", "dataset.limit=20", "train.epochs=2"] if words[0] == "train" else []
            dgbench.ok(*words, *quick)
        else:
            subprocess.run([program.replace("python", sys.executable), *words], stdin=subprocess.DEVNULL, check=True)
    assert len(dgbench.records()) == 24
    assert "Method & Day & dusk & fog & Night & Average" in (dgbench.folder / "table.tex").read_text()
    assert (dgbench.folder / "paper.pdf").stat().st_size
