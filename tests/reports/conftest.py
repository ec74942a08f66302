import copy
import json
from pathlib import Path

import pytest

TEMPLATE = json.loads(next((Path(__file__).parents[1] / "fixtures/runs/format-1").rglob("result.json")).read_text())


@pytest.fixture
def add(tmp_path):
    """Writes a record. Keyword arguments are dotted paths into it, with `__` for the dots."""

    def write(target, accuracy, seed=0, **changes):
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
        file = tmp_path / "runs" / str(len(list(tmp_path.glob("runs/*")))) / "result.json"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(record))
        return file

    return write
