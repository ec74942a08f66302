import copy
import json
from pathlib import Path

import pytest

from dgbench.reports.build import build_report
from dgbench.reports.records import load_records
from dgbench.reports.view import View

TEMPLATE = json.loads(next((Path(__file__).parents[1] / "fixtures/runs/format-1").rglob("result.json")).read_text())


@pytest.fixture
def add(tmp_path):
    """Writes a record. Keyword arguments are dotted paths into it, with `__` for the dots."""

    def write(target, accuracy, seed=0, oracle=None, **changes):
        record = copy.deepcopy(TEMPLATE) | {"seed": seed, "targets": [target], "warnings": []}
        record["sources"] = [name for name in record["domains"] if name != target]
        record["scores"]["source_val"]["metrics"]["accuracy"] = accuracy
        record["method"] = record["config"]["method"]["name"] = changes.pop("method", record["method"])
        for path, value in changes.items():
            *parents, key = path.split("__")
            node = record
            for parent in parents:
                node = node[parent]
            node[key] = value
        if oracle is not None:
            record["scores"]["oracle"] = record["scores"]["source_val"] | {"metrics": {"accuracy": oracle}}
        file = tmp_path / "runs" / str(len(list(tmp_path.glob("runs/*")))) / "result.json"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(record))
        return file

    return write


@pytest.fixture
def figure(tmp_path):
    """The one plot of the added records. Its marks cannot be read back from the file that the command saves."""

    def draw(**view):
        records = load_records(sorted(tmp_path.rglob("result.json")))
        (drawn,) = build_report(records, View(**view), list_gaps=False).figures.values()
        return drawn

    return draw
