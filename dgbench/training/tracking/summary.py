"""A record's final scores, under the names that the loggers show."""

from collections.abc import Iterable

from dgbench.runs.record import Record


def prefix_of(record: Record, test_time: Iterable[str]) -> str:
    """Such as `alpha=0.6/`, which tells the records of one training apart. `test_time` names the method's options."""
    parts = [f"{name}={record.config['method'][name]}" for name in test_time]
    if adapt := record.config.get("adapt"):
        options = ",".join(f"{key}={value}" for key, value in adapt.items() if key != "name").replace(" ", "")
        parts.append(f"adapt={adapt['name']}({options})")
    if set(record.targets) != set(record.domains) - set(record.sources):  # else the sources imply them
        parts.insert(0, "+".join(record.targets))
    return "".join(f"{part}/" for part in parts)


def final_scores(record: Record, prefix: str) -> dict[str, float | None]:
    """Such as `alpha=0.6/source_val/accuracy`."""
    scores: dict[str, float | None] = {}
    for rule, score in record.scores.items():
        values = {"epoch": score.epoch, "accuracy": score.accuracy, "val_accuracy": score.val_accuracy, **score.metrics}
        scores |= {f"{prefix}{rule}/{name}": value for name, value in values.items()}
    return scores
