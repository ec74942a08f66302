import os
import random
import shutil
import subprocess
import sys

import pytest

from dgbench.common.errors import UserError
from dgbench.common.settings import DatasetSettings
from dgbench.data.loaded import LoadedDataset
from dgbench.training.assembly import Assembly
from tests.support.commands import CHECKOUT
from tests.support.settings import run_for
from tests.support.trees import write_tree

HEADER = "path,label,domain"


def load(path, **settings):
    dataset = DatasetSettings(
        name="folder", import_path="dgbench.data.readers.own.read", path=path, image_size=16, **settings
    )
    return LoadedDataset(dataset, path.parent, path.parent / ".cache")


def summary(data):
    return [
        (name, data.fingerprint(name), domain.classes, domain.official_split, list(domain.images.files))
        for name, domain in data.domains.items()
    ]


def rows_of(tree, *more):
    """`more` are functions of an image's domain, class and number, one per further column."""
    rows = []
    for file in sorted(tree.glob("*/*/*.bmp")):
        domain, label, _ = file.relative_to(tree).parts
        cells = [str(column(domain, label, int(file.stem))) for column in more]
        rows.append(",".join([f"{domain}/{label}/{file.name}", label, domain, *cells]))
    return rows


def write(tree, *lines):
    path = tree / "list.csv"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def split_files(domain):
    return [[domain.images.name(index) for index in split] for split in domain.splits]


def test_the_manifest_of_a_tree_is_the_tree_in_any_order(tree):
    rows = rows_of(tree)
    (tree / "a/bars/z").mkdir()
    (tree / "a/bars/00.bmp").rename(tree / "a/bars/z/00.bmp")
    rows[0] = "a/bars/z/00.bmp,bars,a"
    random.Random(0).shuffle(rows)
    assert summary(load(write(tree, HEADER, *rows))) == summary(load(tree))


@pytest.mark.parametrize("splits", [("Training", "dev", "test"), ("train", "test"), ("train", "valid")])
def test_a_split_column_is_like_split_folders(tmp_path, splits):
    root, rows = tmp_path / "images", []
    for domain in "ab":
        write_tree(root / domain, splits, classes=("train", "truck"), count=3)
    for file in root.rglob("*.bmp"):
        domain, split, label, _ = file.relative_to(root).parts
        rows.append(f"{file},{label},{domain},{split}")
    assert summary(load(write(root, f"{HEADER},split", *rows))) == summary(load(root))


def per_row(change):
    return lambda text: "".join(change(line.split(",")) + "\n" for line in text.splitlines())


SAVED = {
    "excel": lambda text: ("sep=;\n" + text.replace(",", ";") + ";;\n").replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "open last quote": lambda text: text.removesuffix("None\n") + '"None\n',
    "windows": lambda text: text.replace("/", "\\"),
    "decomposed path": lambda text: text.replace("é/", "e\u0301/"),
    "dots and doubled slashes": lambda text: text.replace("\n", "\n./").replace("/0", "//./0").removesuffix("./"),
    "titled": lambda text: f"My images, 2024\n\n{text}# the end\n",
    "other titles": lambda text: text.replace(HEADER, "File Name,CLASS, Domain "),
    "joined": lambda text: text * 2,
    "quoted": per_row(lambda cells: " , ".join(f'"{cell}"' for cell in cells)),
    "guarded": per_row(lambda cells: ",".join(f'="{cell}"' for cell in cells)),
    "reordered": per_row(lambda cells: ",".join(reversed(cells))),
    "unnamed notes": lambda text: text.replace("\n", ',"one, or\ntwo"\n').replace('"one, or\ntwo"', "", 1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_saved_another_way_reads_the_same(tmp_path, form):
    tree = write_tree(tmp_path / "images", ("01", "None"), ("007", "NA", "café"), count=2)
    path = write(tree, HEADER, *rows_of(tree))
    content = SAVED[form](path.read_text(encoding="utf-8"))
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    data = load(path)
    assert summary(data) == summary(load(tree))
    assert {name: d.classes for name, d in data.domains.items()} == dict.fromkeys(["01", "None"], ("007", "café", "NA"))


@pytest.mark.parametrize(("label", "encoding"), [("½", "utf-8"), ("ÀÉÎ", "utf-16"), ("€uro", "utf-8-sig")])
def test_labels_that_look_like_no_language_are_read_as_written(tree, label, encoding):
    path = tree / "list.csv"
    path.write_text(f"{HEADER}\na/bars/00.bmp,{label},a\nb/bars/00.bmp,{label},b\n", encoding=encoding)
    assert load(path).domains["a"].classes == (label,)


def test_accented_paths_are_found_under_an_ascii_locale(tmp_path):
    tree = write_tree(tmp_path / "images", classes=("café",), count=1)
    code = (
        "import sys, pathlib; from tests.support.manifests import domains_of;"
        "print(domains_of(pathlib.Path(sys.argv[1]))['a'].images.open(0).size)"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", code, write(tree, HEADER, *rows_of(tree))]
    assert subprocess.check_output(command, cwd=CHECKOUT, env=os.environ | locale).strip() == b"(16, 16)"


A, B = "a/bars/00.bmp,bars,a", "b/bars/00.bmp,bars,b"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "is empty"),
        ([HEADER], "no rows below its header"),
        (["path,domain", "a/bars/00.bmp,a"], "line 1: 'path,domain' has no column label"),
        ([f"{HEADER},Label", A], "line 1: two columns are named label"),
        ([HEADER, A, "", "b/bars/00.bmp,,b"], "line 4: b/bars/00.bmp has no label. Fill it in"),
        ([HEADER, A, "b/x, y.bmp,bars,b"], "line 3: .* more cells than the header's 3. Put double quotes"),
        ([f"{HEADER},note", f'{A},"5 inches', f"{B},"], "line 2: a double quote is never closed"),
        (["Title", f"{HEADER},note", f'{A},"two\nlines"', "", "x,,b"], "line 6: x has no label"),
        ([HEADER, A, B, "./a/bars/00.bmp,rows,a"], "line 4: .* the label 'rows', but 'bars' on line 2. Remove one"),
        ([f"{HEADER},split", f"{A},train", f"{A},val"], "line 3: .* the split 'val', but 'train' on line 2"),
        ([f"{HEADER},split", f"{A},2"], "the split '2' may be .* dataset.splits.val=2"),
        ([f"{HEADER},split", f"{A},val", "a/rows/00.bmp,rows,a,", B], "line 3: a/rows/00.bmp has no split"),
        ([f"{HEADER},split,group", f"{A},train,p1", f"{B},val,P1"], "line 3: the group 'P1' .* line 2 .* same split"),
        ([HEADER, f"images/{A}", f"images/{B}"], "line 2: there is no file .* relative to the manifest's folder"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(tree, lines, message):
    with pytest.raises(UserError, match=f"list.csv.*{message}"):
        load(write(tree, *lines))


def test_groups_validate_whole_and_alike_in_every_domain(tree):
    data = load(write(tree, f"{HEADER},group", *rows_of(tree, lambda domain, label, number: f"p{number}")))
    parts = [[{file[-6:] for file in files} for files in split_files(domain)] for domain in data.domains.values()]
    train, val, test = parts[0]
    assert parts == [parts[0]] * 3
    assert (bool(val), train & val, train | val) == (True, set(), test)


def test_no_other_domain_decides_a_split(tree):
    def read(group_in_c):
        rows = rows_of(tree, lambda domain, label, number: group_in_c(number) if domain == "c" else f"p{number}")
        data = load(write(tree, f"{HEADER},group", *rows))
        return data.fingerprint("a"), data.fingerprint("b")

    before = read(lambda number: f"p{number}")
    shutil.rmtree(tree / "c/rows")
    assert read(lambda number: f"q{number % 3}") == before


@pytest.mark.parametrize("target", "abc")
def test_a_group_that_two_sources_split_differently_validates_in_both(dgbench, small, tree, target):
    # Each domain must validate one of its two groups, and no choice suits all three.
    pairs = {"a": "xy", "b": "yz", "c": "zx"}
    path = write(tree, f"{HEADER},group", *rows_of(tree, lambda domain, label, number: pairs[domain][number % 2]))
    sources = Assembly(run_for(*small, f"dataset.path={path}", f"target={target}")).sources
    train, val = ({pairs[name[0]][int(name[-5]) % 2] for name in each.names()} for each in (sources.train, sources.val))
    assert (train & val, len(train | val), len(sources.train) + len(sources.val)) == (set(), 3, 60)


def test_a_lone_group_trains_and_images_without_one_are_split_singly(tree, caplog):
    rows = rows_of(tree, lambda domain, label, number: "" if domain == "b" and number else domain)
    domains = load(write(tree, f"{HEADER},group", *rows), domains=("a", "b")).domains
    assert {name: bool(len(domain.val)) for name, domain in domains.items()} == {"a": False, "b": True}
    assert "The domain a has too few groups" in caplog.text
    assert "no group on line 33" in caplog.text


def test_a_manifest_repeats_the_run_of_its_tree(dgbench, small, tree):
    dgbench.train(*small, "method=erm")
    manifest = write(tree, HEADER, *reversed(rows_of(tree)))
    assert "already done" in dgbench.train(*small, "method=erm", f"dataset.path={manifest}").err


def test_a_manifest_with_groups_trains_once_its_absent_file_is_skipped(dgbench, tree):
    rows = rows_of(tree, lambda domain, label, number: f"{domain}{number}", lambda *_: 61)
    write(tree, f"{HEADER},group,age", *rows)
    (tree / "c/rows/04.bmp").unlink()
    arguments = ["dataset=folder", "dataset.path=images/list.csv", "backbone=tiny_cnn", "budget=smoke", "target=c"]
    assert "c/rows/04.bmp (No such file" in dgbench.refused("train", *arguments)
    assert "not using the column age" in dgbench.train(*arguments, "dataset.skip_unreadable=true").err
    counts = dgbench.record()["counts"]
    assert (counts["train"] + counts["val"], counts["val"] % 3, counts["test"]) == (60, 0, 29)
