"""Every command that a table suggests runs as it is printed."""

import shlex
import shutil

from hypothesis import assume, given
from hypothesis import strategies as st

from dgbench.common.text import as_value
from dgbench.config.command import Command


def run_the_advice(dgbench, output, start):
    (advice,) = [line for line in output.splitlines() if start in line]
    return dgbench.ok(*shlex.split(advice[advice.index(start) :])[1:])


@given(
    st.text("a1e_-.,:= '\"\\${}[]()é*?", min_size=1, max_size=6) | st.sampled_from(["null", "True", "nan", r"\${x}"])
)
def test_a_command_reads_any_name_back(name):
    assume(name != "???")  # OmegaConf's mark of a missing value, which has no escape
    assert Command.parse([f"key={as_value(name)}"]).keys == {"key": name}


def test_a_row_is_filled_whatever_the_domains_are_called_and_wherever_the_runs_have_moved(dgbench, small, tree):
    (tree / "a").rename(tree / "Boston, MA")
    (tree / "b").rename(tree / "St. John's (2019)")
    dgbench.train(*small, "method=erm", "train.epochs=1", "runs_dir=old")
    shutil.move("old", "new, moved")
    run_the_advice(dgbench, dgbench.ok("report", "runs_dir=new, moved").out, "dgbench train")
    assert sorted(each["targets"] for each in dgbench.records("new, moved")) == [
        ["Boston, MA"],
        ["St. John's (2019)"],
        ["c"],
    ]
    assert not (dgbench.folder / "old").exists()


def test_an_experiment_is_made_and_completed_where_the_runs_are(dgbench):
    (dgbench.folder / "own plan.yaml").write_text(
        "title: Own\nseeds: [0]\nruns:\n  - {dataset: demo, method: erm, target: chalk, train.steps: 1}\ntables: [{}]\n"
    )
    advice = dgbench("report", "experiment=own plan.yaml", "runs_dir=old").err
    run_the_advice(dgbench, advice, "dgbench reproduce")
    shutil.move("old", "new")
    shutil.rmtree("new/demo")
    shutil.rmtree("new/experiments/own_plan/paper/records")
    without_a_table = dgbench("report", "experiment=own plan.yaml", "runs_dir=new")
    assert without_a_table.code == 2
    run_the_advice(dgbench, without_a_table.err, "dgbench reproduce")
    assert dgbench.record("new")["status"] == "done"
