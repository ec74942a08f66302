"""Shows how time and memory grow with the data, on a generated Camelyon17 at a tenth and at full size.

    python scripts/measure_scaling.py SLIDES.csv SCRATCH [--fraction 0.01]

SLIDES.csv has a row per slide, with the columns slide, center, patient, node, patches and tumor_patches.
SCRATCH needs 14 GB free, and is left as it was. Each stage runs in a new process, and a Markdown table goes
to standard output. Linux only, since private memory (RssAnon) is read from /proc.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from dgbench.models.network import Backbone

SIDE = 96
DISTINCT_FILES = 2000
RESNET_STEPS = 10
POLL_SECONDS = 0.02
#: The name under which the measured processes import this file.
MODULE = Path(__file__).stem


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    private_bytes: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slides", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--fraction", type=float, default=1.0, help="the larger size, as a share of the real one")
    arguments = parser.parse_args()
    if not 0 < arguments.fraction <= 1:
        parser.error("--fraction must be above 0 and at most 1")
    with arguments.slides.open(encoding="utf-8-sig") as file:
        slides = [{name: int(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    arguments.scratch.mkdir(parents=True, exist_ok=True)

    costs: dict[str, list[tuple[int, Cost]]] = {}
    with tempfile.TemporaryDirectory(dir=arguments.scratch.absolute()) as scratch:
        pool = write_pool(Path(scratch) / "pool")
        kilobytes = sum(file.stat().st_size for file in pool) / len(pool) / 1e3
        for fraction in (arguments.fraction / 10, arguments.fraction):
            with tempfile.TemporaryDirectory(dir=scratch) as name:
                folder = Path(name)
                patches = write_dataset(folder / "data/camelyon17_v1.0", slides, fraction, pool)
                for stage, command in stages(folder):
                    cost = measure(command, folder)
                    print(f"{patches:,} patches, {stage}: {cost.wall_seconds:.1f} s", file=sys.stderr)
                    costs.setdefault(stage, []).append((patches, cost))

    print("| Stage | Patches | Wall s | CPU s | Peak private MB |\n|---|--:|--:|--:|--:|")
    for stage, sizes in costs.items():
        for patches, cost in sizes:
            figures = f"{cost.wall_seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.private_bytes / 1e6:,.0f}"
            print(f"| {stage} | {patches:,} | {figures} |")
    print(
        f"\nOn {len(os.sched_getaffinity(0))} cores. The patches are hard links to {len(pool):,} distinct generated "
        f"PNG files of about {kilobytes:.0f} kB, so they are read from memory: a real copy adds the disk's time. "
        "Every stage includes its process's start-up and the reading of metadata.csv."
    )


def write_pool(folder: Path) -> list[Path]:
    """Stain-coloured blotches under noise, which compress about as badly as tissue does."""
    folder.mkdir()
    random = np.random.default_rng(0)
    files = [folder / f"{index}.png" for index in range(DISTINCT_FILES)]
    for file in files:
        coarse = random.normal((190, 130, 180), 35, (12, 12, 3)).clip(0, 255).astype(np.uint8)
        blotches = np.asarray(Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        Image.fromarray(random.normal(blotches, 12).clip(0, 255).astype(np.uint8)).save(file)
    return files


def write_dataset(root: Path, slides: Sequence[dict[str, int]], fraction: float, pool: Sequence[Path]) -> int:
    """Returns the number of patches."""
    random = np.random.default_rng(0)
    rows: list[str] = []
    for slide in slides:
        patient, node = f"{slide['patient']:03}", slide["node"]
        name = f"patient_{patient}_node_{node}"
        (root / "patches" / name).mkdir(parents=True)
        patches, tumours = (max(1, round(slide[column] * fraction)) for column in ("patches", "tumor_patches"))
        # Drawn at random, so that no two hospitals hold the same images in the same order and share a cache.
        for index, choice in enumerate(random.integers(len(pool), size=patches).tolist()):
            x, y = SIDE * (index % 250), SIDE * (index // 250)
            os.link(pool[choice], f"{root}/patches/{name}/patch_{name}_x_{x}_y_{y}.png")
            cells = (patient, node, x, y, int(index < tumours), slide["slide"], slide["center"], int(index % 10 == 9))
            rows.append(",".join(map(str, (len(rows), *cells))))
    header = ",patient,node,x_coord,y_coord,tumor,slide,center,split"
    (root / "metadata.csv").write_text("\n".join([header, *rows, ""]))
    return len(rows)


def stages(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each stage's arguments to Python. A stage finds in the cache what the ones before it left there."""
    load = ["-c", f"import sys, {MODULE}; {MODULE}.load(*sys.argv[1:])", str(folder)]
    train = ["-m", "dgbench.train", "dataset=camelyon17", "target=center_2", "device=cpu", "backbone.weights=none"]
    epoch = [*train, "method=erm", "train.epochs=1", "backbone=tiny_cnn", f"backbone._target_={MODULE}.cheap_backbone"]
    yield "First read and hashing", [*load, "hash"]
    yield "Cache build", [*load, "decode"]
    yield "One epoch and scoring, data-bound", epoch
    yield "The same command again", epoch
    yield (
        f"{RESNET_STEPS} steps of CSU on ResNet-18",
        [*train, "method=csu", f"backbone._target_={MODULE}.brief_resnet"],
    )


def measure(arguments: Sequence[str], folder: Path) -> Cost:
    scripts = Path(__file__).resolve().parent
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(scripts), str(scripts.parent)]),
        **{f"DGBENCH_{name.upper()}": str(folder / name) for name in ("data", "cache", "runs")},
    }
    log = folder / "output.txt"
    peak, started, before = 0, time.perf_counter(), os.times()
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=output, stderr=subprocess.STDOUT
        ) as process,
    ):
        while process.poll() is None:
            peak = max(peak, private_bytes(process.pid))
            time.sleep(POLL_SECONDS)
    wall, after = time.perf_counter() - started, os.times()
    if process.returncode:
        sys.exit(f"python {' '.join(arguments)} ended with status {process.returncode}:\n{log.read_text()}")
    return Cost(wall, after.children_user + after.children_system - before.children_user - before.children_system, peak)


def private_bytes(pid: int) -> int:
    """Of a process and its descendants. The memory-mapped cache is not private: the system can drop it."""
    total = 0
    with suppress(OSError):  # it has just ended
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        total += sum(1024 * int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(private_bytes(int(child)) for child in children)
    return total


# The measured processes run what follows. Its imports are local, so that a stage pays only for its own.


def load(folder: str, stage: str) -> None:
    from dgbench.common.settings import DatasetSettings
    from dgbench.data.loaded import LoadedDataset

    settings = DatasetSettings(
        name="camelyon17",
        import_path="dgbench.data.readers.camelyon17.read",
        layout={"folders": ["camelyon17_v1.0"]},
        image_size=SIDE,
    )
    data = LoadedDataset(settings, Path(folder, "data"), Path(folder, "cache"))
    if stage == "decode":
        data.decode(list(data.domains))
    else:
        for name in data.domains:
            data.fingerprint(name)


def cheap_backbone(name: str, image_size: tuple[int, int], weights: Path | None) -> "Backbone":
    """Reads nine pixels, so that an epoch's time is the data's."""
    from torch import nn

    from dgbench.models.network import Backbone

    return Backbone(nn.Sequential(nn.Upsample(size=3), nn.Flatten(), nn.Linear(27, 8)), {})


def brief_resnet(name: str, image_size: tuple[int, int], weights: Path | None, **options: Any) -> "Backbone":
    """The recipe's backbone, which ends the process after `RESNET_STEPS` steps of training."""
    from torch import nn

    from dgbench.models.timm_backbone import build

    backbone, steps = build(name, image_size, weights, **options), count()

    def stop_when_done(module: nn.Module, _: object) -> None:
        if module.training and next(steps) == RESNET_STEPS:
            os._exit(0)  # an exception would be recorded as a failed run

    backbone.module.register_forward_pre_hook(stop_when_done)
    return backbone


if __name__ == "__main__":
    main()
