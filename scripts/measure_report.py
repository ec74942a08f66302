"""Times `dgbench report` on many copies of one record, beside merely parsing the same files.

python scripts/measure_report.py RESULT.json [--epochs 50] [--seeds 25]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

METHODS, RATES, DOMAINS = 10, 10, list("abcd")


def write_records(template: Path, folder: Path, epochs: int, seeds: int) -> None:
    record = json.loads(template.read_text())
    record |= {"domains": DOMAINS, "history": [record["history"][0] | {"epoch": each + 1} for each in range(epochs)]}
    for number, (method, rate, seed, target) in enumerate(product(range(METHODS), range(RATES), range(seeds), DOMAINS)):
        record["method"] = record["config"]["method"]["name"] = f"method{method}" if method else "erm"
        record["config"]["train"]["lr"] = rate + 1
        record |= {"seed": seed, "targets": [target], "sources": [each for each in DOMAINS if each != target]}
        record["scores"]["source_val"]["metrics"]["accuracy"] = random.uniform(60, 70)
        (folder / str(number)).mkdir()
        (folder / str(number) / "result.json").write_text(json.dumps(record, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=25, help="each gives 400 records")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_records(arguments.record, Path(name), arguments.epochs, arguments.seeds)
        started = time.perf_counter()
        count = sum(bool(json.loads(path.read_bytes())) for path in Path(name).rglob("result.json"))
        parsing = time.perf_counter() - started
        print(f"json.loads on {count:,} records: {parsing:.1f} s")
        for form in ("markdown", "csv", "html"):
            started = time.perf_counter()
            command = [sys.executable, "-m", "dgbench.report", f"runs_dir={name}", f"format={form}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - started
            print(f"{form}: {seconds:.1f} s, {seconds / parsing:.1f}× that")


if __name__ == "__main__":
    main()
