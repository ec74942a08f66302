import re
import shlex
import shutil

import pytest

from tests.support.commands import CHECKOUT

TUTORIAL = (CHECKOUT / "docs" / "extending.md").read_text()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(CHECKOUT / "examples" / "own_method", tmp_path / "examples" / "own_method")


@pytest.fixture
def own(folder, small):
    return ["--config-dir", folder, *small, "method=style_noise"]


@pytest.mark.slow
def test_the_tutorial_shows_the_example_and_its_commands_work(dgbench, folder):
    for file in (folder / "style_noise.py", folder / "method" / "style_noise.yaml"):
        assert file.read_text() in TUTORIAL
    commands = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^dgbench .*", TUTORIAL, re.MULTILINE)]
    check, _, _, report, *_ = [dgbench.ok(*each, *["budget=smoke"] * (each[0] == "train")) for each in commands]
    assert "style_noise passes" in check.out
    assert all(row in report.out for row in ("csu", "style_noise, chalk: chose strength=", "style_noise+mixup"))


def test_the_tutorials_test_passes(dgbench, folder):
    (code,) = re.findall(r"```python\n(from dgbench.check .*?)```", TUTORIAL, re.DOTALL)
    exec(code, namespace := {})
    assert namespace["test_conformance"]() is None


def test_an_edit_trains_again_and_is_never_pooled_also_in_an_imported_file(dgbench, folder, own):
    (folder / "helpers").mkdir()
    (folder / "helpers" / "__init__.py").write_text("from . import constants")
    (folder / "helpers" / "constants.py").write_text("SCALE = 1")
    with (folder / "style_noise.py").open("a") as file:
        file.write("import helpers\n")
    trained = [dgbench.train(*own).trained]
    for edited in ("unrelated.py", "style_noise.py", "helpers/constants.py"):
        with (folder / edited).open("a") as file:
            file.write("\nEDITED = True\n")
        trained.append(dgbench.train(*own).trained)
    assert trained == [1, 0, 1, 1]
    assert dgbench.ok("report", "format=csv").out.count(",style_noise,c,") == 3


def test_the_command_that_fills_a_table_finds_the_method(dgbench, own):
    dgbench.train(*own)
    (command,) = re.findall(r"To fill the row .*: dgbench (.*)", dgbench.ok("report").out)
    assert dgbench.ok(*shlex.split(command)).trained == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("style_noise.py", "class Noise(nn.Module):", "class Noise(nn.Module)", "style_noise.py, line 10"),
        ("method/style_noise.yaml", "strength:", "strenght:", "does not take the options of style_noise"),
        ("method/style_noise.yaml", "strength: 0.2", "strength: 0,2", "strength is the text '0,2'. Give a number"),
        ("method/style_noise.yaml", ".StyleNoise", ".Noise", "Derive it from dgbench.methods.Method"),
        ("method/style_noise.yaml", ".StyleNoise", ".Absent", "defines no Absent"),
        ("method/style_noise.yaml", ": style_noise.", ": absent.", "there is no module absent"),
    ],
)
def test_mistakes_are_named(dgbench, folder, own, file, old, new, message):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    assert message in dgbench.refused("train", *own)


def test_options_that_are_declared_as_the_manual_shows_can_be_set_and_are_checked(dgbench, folder, own):
    file = folder / "method/style_noise.yaml"
    block = re.search(r"```yaml\n(options:.*?)```", TUTORIAL, re.DOTALL)[1]
    opening = file.read_text().partition("positions:")[0]
    file.write_text(opening + block)
    assert "strength: 0.7" in dgbench.train(*own, "method.strength=0.7", "print_config=true").out
    assert "method.strength" in dgbench.refused("train", *own, "method.strength=-1")
    file.write_text(opening + block.replace(", default: 0.2", ""))
    assert "give options.strength a default" in dgbench.refused("train", *own)
    file.write_text(f"{opening}{block}p: 1")
    assert "every option must be declared there" in dgbench.refused("train", *own)


def test_an_own_optimiser_cannot_take_the_name_of_the_recipes(dgbench, folder, own):
    with (folder / "style_noise.py").open("a") as file:
        file.write("StyleNoise.own_optimisers = lambda self: {'main': torch.optim.Adam(self.parameters())}\n")
    result = dgbench("train", *own)
    assert "both have a set called main. Rename one" in result.err
    assert not any(record["history"] for record in dgbench.records())


def test_a_forgotten_config_dir_is_pointed_out(dgbench):
    assert "--config-dir FOLDER" in dgbench.refused("train", "method=style_noise")
