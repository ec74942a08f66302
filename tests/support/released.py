"""What earlier commits computed and stored. `python -m tests.support.released COMMIT` records the pins anew."""

import json
import sys
import tempfile
from pathlib import Path

from scripts import compare_weights

FIXTURES = Path(__file__).parents[1] / "fixtures/release-1"
PINS = FIXTURES.parent / "pins.json"


def pinned_commands():
    """Batches are drawn alike for every method, so that nothing but the method sets one apart from ERM."""
    cases = compare_weights.all_cases()
    names = [*compare_weights.METHODS, "combination"]
    alike = {name: [word for word in cases[name] if not word.startswith("train.batch_size")] for name in names}
    return {name: [*words, "train.batch_per_domain=6"] for name, words in alike.items()}


def losses(record):
    return [line["train_loss"] for line in record["history"]]


def pin(record):
    return {"run_id": record["run_id"], "losses": [round(loss, 5) for loss in losses(record)]}


def record_pins(commit, folder):
    commands = pinned_commands()
    compare_weights.train(compare_weights.unpack(commit, folder / "code"), commands, folder)
    pins = {name: pin(json.loads(next((folder / name).rglob("result.json")).read_text())) for name in commands}
    lines = [f" {json.dumps(name)}: {json.dumps(each)}" for name, each in pins.items()]
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record_pins(sys.argv[1], Path(scratch))
