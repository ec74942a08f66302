import io
import tarfile
import zipfile

import pytest
import yaml

from tests.support.trees import write_tree


@pytest.fixture
def toy(tmp_path):
    """Declares a published dataset `toy`, and gives the arguments that name it."""

    def declare(**about):
        dataset = {
            "name": "toy",
            "_target_": "dgbench.data.readers.benchmark.read",
            "layout": {"folders": ["toy"], "domains": {"a": [], "b": []}},
            "about": {
                "title": "Toy [red]",
                "credit": "Made for a test",
                "terms": "Research only",
                "page": "http://127.0.0.1/toy.html",
                "classes": 3,
                "counts": {"a": {"all": 30}, "b": {"all": 30}},
                **about,
            },
        }
        (tmp_path / "own" / "dataset").mkdir(parents=True, exist_ok=True)
        (tmp_path / "own" / "dataset" / "toy.yaml").write_text(yaml.safe_dump({"dataset": dataset}))
        return ["dataset=toy", "--config-dir", "own"]

    return declare


@pytest.fixture(scope="session")
def toy_files(tmp_path_factory):
    """Name → content."""
    root = write_tree(tmp_path_factory.mktemp("toy"), domains=("a", "b"))
    return {file.relative_to(root).as_posix(): file.read_bytes() for file in sorted(root.rglob("*.bmp"))}


@pytest.fixture
def pack():
    """Gives an archive's content. A member is a name, or a ready ZipInfo or TarInfo."""

    def packed(files, kind="zip"):
        content = io.BytesIO()
        if kind == "zip":
            with zipfile.ZipFile(content, "w") as archive:
                for name, data in files.items():
                    archive.writestr(name, data)
        else:
            with tarfile.open(fileobj=content, mode=f"w:{kind.partition('.')[2]}") as archive:
                for name, data in files.items():
                    info = tarfile.TarInfo(name) if isinstance(name, str) else name
                    info.size = len(data)
                    archive.addfile(info, io.BytesIO(data))
        return content.getvalue()

    return packed


@pytest.fixture
def stored(tmp_path):
    """Gives the files under the data root, hidden ones too, but for locks and receipts."""

    def files():
        found = (file for file in (tmp_path / "data").rglob("*") if file.is_file())
        kept = (file for file in found if file.suffix not in (".lock", ".imported"))
        return {file.relative_to(tmp_path / "data").as_posix(): file.read_bytes() for file in kept}

    return files
