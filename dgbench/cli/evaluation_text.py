"""What `dgbench evaluate` prints."""

from collections.abc import Sequence
from typing import Any

from dgbench.common.text import table

Line = dict[str, Any]

_IN_THE_TITLE = ("run", "rule", "dataset")
_OF_TRUST = ("accuracy_low", "accuracy_high", "groups", "calibrated_error")
_MOST_CLASSES = 30


def as_text(lines: Sequence[Line]) -> str:
    first = lines[0]
    title = f"Run {first['run']} on {first['dataset']}, in percent, under the rule {first['rule']}"
    if any(line.get("adapted") for line in lines):
        title += ".\nIt adapted to these images, without their labels, so this is not plain generalization."
    recalls = [key for key in first if key.startswith("recall(")]
    naming = [key for key in first if key.startswith("method.") or key == "target"]
    parts = [title, _table(lines, [key for key in first if key not in (*_IN_THE_TITLE, *_OF_TRUST, *recalls)])]
    if recalls:
        known = [key for key in _OF_TRUST if any(line[key] is not None for line in lines)]
        over = "groups" if "groups" in known else "images"
        parts += [
            f"The accuracy's 95% interval over {over}, and the error of the calibrated confidence",
            _table(lines, naming + known),
        ]
        parts += _recalls(lines, naming, recalls)
    return "\n\n".join(parts)


def _recalls(lines: Sequence[Line], naming: Sequence[str], keys: Sequence[str]) -> list[str]:
    shown, title = [key for key in keys if any(line[key] is not None for line in lines)], "Recall of each class"
    if len(shown) > _MOST_CLASSES:
        shown = sorted(shown, key=lambda key: min(line[key] for line in lines if line[key] is not None))[:_MOST_CLASSES]
        title = f"Recall of the {_MOST_CLASSES} worst classes. output=FILE.csv has all"
    header = ["class", *(" ".join(str(line[key]) for key in naming) for line in lines)]
    rows = [[key.removeprefix("recall(")[:-1], *(_cell(key, line[key]) for line in lines)] for key in shown]
    return [title, table([header, *rows], numbers=True)]


def _table(lines: Sequence[Line], keys: Sequence[str]) -> str:
    return table([keys, *([_cell(key, line[key]) for key in keys] for line in lines)], numbers=True)


def _cell(key: str, value: object) -> str:
    if isinstance(value, float) and not key.startswith("method."):
        return f"{value:.1f}"
    return "" if value is None else str(value)
