"""What `fit` is asked, and what it answers in fit.json. Nothing here imports torch, so a mistake is told at once."""

from pathlib import Path

from pydantic import BaseModel

from dgbench.common.errors import UserError
from dgbench.common.files import require_writable
from dgbench.common.hashing import hash_value
from dgbench.common.settings import Positive, Section
from dgbench.common.text import as_word
from dgbench.config.command import Command
from dgbench.config.keys import Keys, require_single_values, under
from dgbench.runs.folder import read_if_whole
from dgbench.runs.record import Stored

RECORD = "fit.json"
#: Those of `dgbench train` that it takes.
_TRAIN_KEYS = (
    "dataset",
    "task",
    "eval.metric",
    "seed",
    "device",
    "precision",
    "speed",
    "data_root",
    "cache_dir",
    "runs_dir",
)


class FitOptions(Section):
    images: Path | None = None
    output: Path = Path("model")
    minutes: Positive = 10.0
    unrestricted: bool = False

    def asked(self, keys: Keys) -> dict[str, str]:
        """All that bears on the result, but for the images, which a run's id stands for."""
        own = {
            key: value
            for key, value in keys.items()
            if key not in under(keys, "dataset.path", "data_root", "cache_dir", "runs_dir", "dataset.layout")
        }
        return {
            key: as_word(value)
            for key, value in (own | {"minutes": self.minutes, "unrestricted": self.unrestricted}).items()
        }


class Scored(BaseModel):
    name: str
    score: float
    seconds: float
    domains: dict[str, float]


class FitRecord(Stored):
    """`fit.json`. docs/fit.md describes it."""

    metric: str
    in_percent: bool
    expected: float
    low: float
    high: float
    domains: dict[str, float]
    counts: dict[str, int] = {}
    chosen: str
    candidates: list[Scored]
    missed: dict[str, str]
    covers_new_domains: bool
    estimate_error: float | None
    labelling_curve: dict[int, float]
    curve_of: str | None
    images: int
    compared_share: float
    trained_share: float
    run_id: str
    source: str
    asked: dict[str, str]
    is_complete: bool
    seconds: float = 0.0


def fit_request(command: Command) -> tuple[FitOptions, Keys]:
    """Its options, and the keys that hold for every run."""
    options, keys = command.options(FitOptions, also=_TRAIN_KEYS), under(command.keys, *_TRAIN_KEYS)
    require_single_values(keys)
    if own := under(keys, "dataset.share", "dataset.protocol"):
        raise UserError(f"fit divides the images itself. Leave out {next(iter(own))}.")
    if options.images is not None:
        if "dataset" in keys or "dataset.path" in keys:
            raise UserError("images and dataset both say what to learn from. Give one of them.")
        if not options.images.expanduser().exists():
            raise UserError(f"images={options.images} does not exist. Name a folder of images, or a manifest.")
        keys = {"dataset": "folder", "dataset.path": str(options.images)} | keys
    elif "dataset" not in keys:
        raise UserError("Name the labelled images, as images=FOLDER or images=FILE.csv.")
    _require_a_place(options.output.expanduser(), None if "output" in command.keys else source_of(keys))
    return options, keys


def source_of(keys: Keys) -> str:
    """Stands for the place of the images, without giving it away."""
    return hash_value([str(keys["dataset"]), str(Path(keys.get("dataset.path") or "").expanduser().absolute())])[:16]


def _require_a_place(output: Path, source: str | None) -> None:
    """Only an earlier fit is replaced, and if nobody named it, only one of the images at `source`."""
    is_taken = output.is_file() or (output.is_dir() and any(not each.name.startswith(".") for each in output.iterdir()))
    if is_taken and not (output / RECORD).is_file():
        raise UserError(f"{output} exists, and is no folder that fit wrote. Name another as output=.")
    earlier = read_if_whole(FitRecord, output / RECORD) if is_taken else None
    if is_taken and source and (earlier is None or earlier.source != source):
        raise UserError(
            f"{output} holds a model of other images. Name another output, or replace it with output={output}."
        )
    require_writable(output if output.is_dir() else output.absolute().parent, "output")
