import os
import re
import shutil
import subprocess

import pytest

HOSTILE = r'[x]\input{no}$_%&#^~<img src=x onerror="document.title=1">é东--'


@pytest.fixture
def runs(add):
    for method, score in [("erm", 10), ("csu", 30), (HOSTILE, 20)]:
        for target in "abc":
            for seed in (0, 1, 2):
                add(target, score + seed * score / 10, seed, method=method)


def test_latex_marks_the_best_two_and_compiles(dgbench, runs, tmp_path):
    dgbench.ok("report", "output=ours.tex")
    dgbench.ok("report", "runs_dir=none", "output=published.tex")
    table = (tmp_path / "ours.tex").read_text()
    assert (
        table.count(r"\textbf{33.0}\,{\scriptsize$\pm$3.0}"),
        table.count(r"\underline{22.0}\,{\scriptsize$\pm$2.0}"),
    ) == (4, 4)
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    body = r"\input{ours}\input{published}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"], capture_output=True, text=True
    )
    assert compiled.returncode == 0, compiled.stdout
    labels = re.findall(r"newlabel\{(tab:.*?)\}", (tmp_path / "paper.aux").read_text())
    assert len(set(labels)) == 1 + len(list(tmp_path.glob("published-*.tex"))) > 2


@pytest.fixture
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = """headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update
        disable-sync"""
    for flag in [*flags.split(), *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_page_stands_alone_and_a_cell_opens_to_its_runs(dgbench, runs, browser, tmp_path):
    dgbench.ok("report", "output=page.html", "plot=distribution")
    browser.get((tmp_path / "page.html").as_uri())
    assert browser.title == "dgbench report"
    assert HOSTILE in [each.text for each in browser.find_elements("css selector", "tbody th")]
    assert browser.execute_script("return [...document.images].map(each => each.naturalWidth > 0)") == [True, True]
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    cell = browser.find_element("css selector", "details")
    assert "seed" not in cell.text
    cell.click()
    assert cell.text.count(dgbench.records()[0]["run_id"]) == 3
    assert browser.get_log("browser") == []


def test_a_heading_of_the_page_is_aligned_as_its_column_is(dgbench, add, browser, tmp_path):
    add("a", 70, oracle=75)
    dgbench.ok("report", "output=page.html", "rule=all", "rows=[method,rule]")
    browser.get((tmp_path / "page.html").as_uri())
    for row in ("thead tr:last-child > *", "tbody tr:first-child > *"):
        sides = [each.value_of_css_property("text-align") for each in browser.find_elements("css selector", row)]
        assert sides[:3] == ["left", "left", "right"]


def test_the_page_explains_bold_only_if_something_is_bold(dgbench, add):
    add("a", 70, method="erm")
    assert "is bold" not in dgbench.ok("report", "format=html").out
    add("a", 80, method="csu")
    assert "is bold" in dgbench.ok("report", "format=html").out


@pytest.mark.parametrize("arguments", [["output=page.html"], ["experiment=csu_table1"]])
def test_a_report_never_imports_torch(dgbench, runs, arguments):
    result = dgbench.finish(dgbench.start("report", *arguments, before=["-X", "importtime"]))
    imported = {line.rpartition("|")[2].strip() for line in result.out.splitlines()}
    assert (result.code, "pandas" in imported, "torch" in imported) == (0, True, False)
