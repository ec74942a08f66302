"""Tables and figures that go into a paper as they are."""

import shutil

import matplotlib
import pytest
from PIL import Image

from dgbench import api
from tests.support.commands import CHECKOUT

PACS = ["report", f"runs_dir={CHECKOUT / 'results/runs'}", "experiment=pacs"]


@pytest.fixture
def old_runs(add):
    for method in ("erm", "mixstyle"):
        add("art_painting", 10, method=method, dataset="pacs", domains=["art_painting", "photo"], sources=["photo"])


@pytest.mark.parametrize("form", ["markdown", "latex", "html"])
def test_records_older_than_display_names_get_them_unless_the_ids_are_asked_for(dgbench, old_runs, form):
    shown, raw = (dgbench.ok("report", f"format={form}", *names).out for names in ([], ["names=raw"]))
    for name in ("Art", "MixStyle", "vs ERM"):
        assert (name in shown.partition("base64")[0], name in raw.partition("base64")[0]) == (True, False)


def test_the_terminal_and_csv_keep_the_ids(dgbench, old_runs):
    for form in ("terminal", "csv"):
        assert "mixstyle" in (table := dgbench.ok("report", f"format={form}").out)
        assert "MixStyle" not in table


def test_a_plug_in_has_a_display_name_in_tables_and_plots(dgbench, small, figure):
    own = [
        "--config-dir",
        str(shutil.copytree(CHECKOUT / "examples/own_method", dgbench.folder / "own")),
        "method=style_noise+mixup",
    ]
    dgbench.train(*small, *own, "train.epochs=1", "+dataset.about.display_names.c=Clinic")
    assert "| Method | a | b | Clinic | Seeds |" in (table := dgbench.ok("report", "format=markdown").out)
    assert "| StyleNoise+Mixup |" in table
    (panel,) = figure(plot="bars").axes
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["StyleNoise+Mixup"]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["Clinic"]


def test_latex_has_a_sentence_for_a_caption_and_only_numbers_in_its_cells(dgbench):
    table = dgbench.ok(*PACS, "format=latex", "rule=source_val").out.partition(r"\end{table}")[0]
    assert r"\caption{Accuracy (\%) on PACS with each domain held out in turn, using ResNet-18" in table
    assert r"Method & Art & Cartoon & Photo & Sketch & Average & vs ERM \\" in table
    assert r"& +4.6 \\" in table
    assert "A reduced budget (laptop)" in table


def test_bare_gives_the_tabular_alone_and_moves_a_figures_small_print_beside_it(dgbench, add, tmp_path):
    add("a", 10, config__budget="laptop")
    dgbench.ok("report", "plot=bars", "output=full.tex")
    dgbench.ok("report", "plot=bars", "output=bare.tex", "bare=true")
    lines = [line for line in (tmp_path / "bare.tex").read_text().splitlines() if not line.startswith("%")]
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lccc}", r"\end{tabular}")
    assert "A reduced budget" in (tmp_path / "bare-bars-target.txt").read_text()
    assert Image.open(tmp_path / "bare-bars-target.png").height < Image.open(tmp_path / "full-bars-target.png").height


def test_a_program_keeps_the_look_of_its_own_figures(dgbench):
    with matplotlib.rc_context({"font.size": 23}):
        api.reproduce("csu_fig1")
        assert matplotlib.rcParams["font.size"] == 23
