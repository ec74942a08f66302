"""A paper's main, cost, single-source and ablation tables, and that they say only what is true."""

import shutil
import subprocess

import pytest

from tests.support.reports import add_row, lines, markdown

TWO_COLUMNS = r"""\documentclass[twocolumn]{article}
\usepackage{booktabs,graphicx}
\begin{document}\input{tables}\end{document}
"""
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compiled(folder):
    """The log."""
    (folder / "paper.tex").write_text(TWO_COLUMNS)
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=folder, stdin=subprocess.DEVNULL, check=True)
    return (folder / "paper.log").read_text(errors="replace")


@pytest.fixture
def two_datasets(add):
    for dataset, scores in {"one": (10, 20, 30), "two": (50, 60, 70)}.items():
        for seed in range(3):
            for method, gain in {"erm": 0, "csu": 4 + seed}.items():
                names = {"dataset": dataset, "config__dataset__name": dataset}
                add_row(add, [score + gain for score in scores], seed, method=method, **names)


def test_several_datasets_get_an_average_a_difference_and_a_worst_domain(dgbench, two_datasets):
    table = markdown(dgbench, "columns=dataset", "worst=true")
    assert "| method | one | two | average | worst | vs erm | seeds |" in table
    assert r"| csu | 25.0 ± 1.0 | 65.0 ± 1.0 | 45.0 ± 1.0 | 15.0 ± 1.0 | +5.0 \[+2.5, +7.5\]" in table
    overall = [each for each in lines(dgbench, "columns=dataset") if each["dataset"] == "average"]
    assert [(each["method"], each["mean"]) for each in overall] == [("erm", "40.0"), ("csu", "45.0")]


def test_a_row_that_lacks_a_dataset_has_no_average(dgbench, two_datasets, add):
    add_row(add, (90, 90, 90), method="dsu", dataset="one", config__dataset__name="one")
    table = markdown(dgbench, "columns=dataset")
    assert "| dsu | 90.0 | - | - |" in table
    assert "dsu has no average" in table


def test_each_dataset_has_its_average_in_its_own_group(dgbench, two_datasets):
    latex = dgbench.ok("report", "columns=[dataset,target]", "format=latex").out
    assert r" & \multicolumn{4}{c}{one} & \multicolumn{4}{c}{two} &  &  \\" in latex
    assert r"Method & a & b & c & Average & a & b & c & Average & Average & vs ERM \\" in latex
    assert (
        '<th scope="colgroup" colspan="4">two</th>'
        in dgbench.ok("report", "columns=[dataset,target]", "format=html").out
    )


def test_times_are_not_compared_across_hardware_but_parameters_are(dgbench, add):
    for method, name in {"erm": "a laptop", "csu": "a server"}.items():
        hardware = {"name": name, "device": "cpu", "threads": 2}
        add_row(add, (1, 2, 3), method=method, provenance__machines=[hardware], provenance__parameters=11_180_103)
    assert "| csu | 11,180,103 |" in markdown(dgbench, "metric=parameters")
    assert "across hardware" in dgbench.refused("report", "metric=training_seconds")
    assert "Timed on a server, with 2 threads." in markdown(dgbench, "metric=training_seconds", "method=csu")


def test_a_run_records_its_costs(dgbench, small):
    dgbench.train("-m", *small, "method=erm,crossgrad", "train.epochs=1")
    costs = "metric=[parameters,training_seconds,inference_ms,memory_mb]"
    cost = {(each["method"], each["metric"]): float(each["mean"]) for each in lines(dgbench, costs) if each["mean"]}
    assert len(cost) == 8
    assert cost["crossgrad", "parameters"] == pytest.approx(2 * cost["erm", "parameters"], rel=0.01)
    # The weights, their gradients and Adam's two averages, and then the activations.
    assert cost["crossgrad", "memory_mb"] > cost["erm", "memory_mb"] > 16e-6 * cost["erm", "parameters"]


def test_single_sources_go_down_and_targets_across_however_they_were_run(dgbench, small):
    words = [word for word in small if word != "target=c"] + ["method=erm", "train.epochs=1"]
    dgbench.train(*words, "holdout=2", "runs_dir=together")
    dgbench.train("-m", *words, "sources=a,b,c", "runs_dir=apart")
    together, apart = (markdown(dgbench, "rows=[sources,method]", f"runs_dir={each}") for each in ("together", "apart"))
    tables = [[line for line in each.splitlines() if line.startswith("|")] for each in (together, apart)]
    assert tables[0] == tables[1]
    assert tables[0][0] == "| sources | method | a | b | c | average | seeds |"
    assert tables[0][3].split(" | ")[:4:3] == ["| b", "-"]
    assert (
        "one domain at a time as the only source"
        in dgbench.ok("report", "rows=[sources,method]", "runs_dir=apart", "format=latex").out
    )


def test_an_ablation_ticks_each_part_that_is_on(dgbench, add):
    add_row(add, (4, 4, 4), method="csu+mixup", config__train__average="ema")
    add_row(add, (3, 3, 3), method="csu+mixup", config__train__average="none")
    add_row(add, (2, 2, 2), method="csu", config__train__average="none")
    add_row(add, (1, 1, 1), method="erm", config__train__average="none")
    rows = [line.split(" | ")[:5] for line in markdown(dgbench, "ablation=true").splitlines() if line.startswith("|")]
    assert rows[0][1:] == ["csu", "mixup", "ema", "a"]
    assert [row[1:] for row in rows[2:]] == [
        ["", "", "", "1.0"],
        ["✓", "", "", "2.0"],
        ["✓", "✓", "", "3.0"],
        ["✓", "✓", "✓", "4.0"],
    ]


def test_an_ablation_says_a_usual_setting_once(dgbench, add):
    add_row(add, (1, 1, 1), method="erm", config__train__lr=0.1)
    add_row(add, (2, 2, 2), method="csu", config__train__lr=0.1)
    add_row(add, (3, 3, 3), method="csu+mixup", config__train__lr=0.2)
    table = markdown(dgbench, "ablation=true")
    labels = [line.split("|")[1].strip() for line in table.splitlines() if line.startswith("| (")]
    assert labels == ["(1)", "(2)", "(3) train.lr=0.2"]
    assert "Unless a line says otherwise, it has train.lr=0.1." in table

    add_row(add, (4, 4, 4), method="mixup", config__train__lr=0.2)
    tied = markdown(dgbench, "ablation=true")
    assert ("(1) train.lr=0.1" in tied, "Unless a line" in tied) == (True, False)


def test_a_sensitivity_plot_has_words_on_its_axes(add, figure):
    for rate in (0.1, 0.2):
        add_row(add, (1, 2, 3), config__train__lr=rate)
    (panel,) = figure(columns="train.lr", plot="lines").axes
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("Learning rate", "Accuracy (%)")
    assert figure(columns="train.lr", plot="lines", names={"train.lr": "η"}).axes[0].get_xlabel() == "η"


def test_a_caption_says_what_was_run(dgbench, add):
    add("a", 50.01, method="erm", provenance__changed=["train.epochs"], config__train__epochs=2)
    add("a", 50, method="csu", provenance__changed=["train.epochs"], config__train__epochs=2)
    latex = dgbench.ok("report", "format=latex").out
    assert ("with a held out, using" in latex, "in turn" in latex, "in full" in latex) == (True, False, False)
    assert "changed by train.epochs=2" in latex
    assert "& +0.0" in latex


def test_a_repeated_sweep_says_once_that_it_is_done(dgbench, small):
    command = ["-m", *small, "method=erm", "train.epochs=1", "seed=0,1,2"]
    dgbench.train(*command)
    assert [line for line in dgbench.train(*command).err.splitlines() if "already" in line] == [
        "3 of 3 runs: already done. (rerun=true trains them again.)"
    ]


@needs_latex
def test_many_long_notes_stay_on_the_page(dgbench, add):
    for seed in range(40):
        add_row(add, (1, 2, 3), seed, warnings=[f"Look at {'/a_long_folder' * 9}/{seed}.png. " + "It is odd. " * 20])
    dgbench.ok("report", "output=tables.tex")
    log = compiled(dgbench.folder)
    assert "Overfull" not in log
    assert "too large" not in log
    assert "/39.png" in (dgbench.folder / "tables.tex").read_text()
