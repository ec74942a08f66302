"""The resolved settings of a command: the typed values that all inner code takes.

A field's default is its neutral value, at which it is left out of run ids. So a new field needs a
default that changes no result, and a default never changes.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainSerializer,
    StrictBool,
    model_validator,
)

from dgbench.common.errors import UserError
from dgbench.common.places import default_cache_dir, default_data_root, default_runs_dir
from dgbench.common.registry import as_import_path, as_stored, is_built_in
from dgbench.common.text import as_word

Probability = Annotated[float, Field(ge=0, le=1, strict=True)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Count = Annotated[int, Field(ge=1, strict=True)]
Whole = Annotated[int, Field(ge=0, strict=True)]
Side = Annotated[int, Field(ge=8, le=2048, strict=True)]


def as_list(value: object) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
#: The dotted name of a class or function: `_target_` in a YAML file, and `target` in stored files.
ImportPath = Annotated[str, AfterValidator(as_import_path), PlainSerializer(as_stored), Field(alias="target")]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, validate_by_name=True, serialize_by_alias=True
    )


class MethodSettings(Section):
    name: str
    import_path: ImportPath
    revision: Count = 1
    #: What tables and figures call it.
    display_name: str | None = None
    options: dict[str, Any] = {}
    #: Options that only affect scoring, each with the option that stands in for it during training.
    test_time: dict[str, str] = {}
    #: Options added after a release, with the value that gives the earlier behaviour.
    neutral: dict[str, Any] = {}
    #: The methods of a combination. The three fields above then hold theirs, as `PART.OPTION`.
    parts: tuple["MethodSettings", ...] = ()
    #: Whether DomainBed's random search gave its schedule, for a run of DomainBed's length.
    is_published_draw: bool = False

    @property
    def members(self) -> tuple["MethodSettings", ...]:
        return self.parts or (self,)

    def arguments(self, *, training: bool) -> dict[str, Any]:
        """What the method's class is given. Training never sees a test-time value."""
        stand_ins = self.test_time if training else {}
        return {
            name: self.options[stand_ins.get(name, name)]
            for name in self.options
            if name not in self.test_time.values()
        }

    def with_options(self, changes: Mapping[str, Any]) -> "MethodSettings":
        """A combination's are named `PART.OPTION`."""
        parts = tuple(
            part.with_options({key: changes[name] for key in part.options if (name := f"{part.name}.{key}") in changes})
            for part in self.parts
        )
        return self.model_copy(update={"options": self.options | dict(changes), "parts": parts})


class TaskSettings(Section):
    """What is known of a task without its code."""

    name: str
    import_path: ImportPath
    #: None leaves the task out of run ids, as for the two that are older than this key.
    revision: Count | None = 1
    options: dict[str, Any] = {}
    #: Those that can select an epoch. The first does so by default.
    metrics: Names
    #: Those that a table shows after training. The first is measured at every validation.
    shown: Names
    #: Those that are in the label's own unit, and for which lower is better.
    errors: tuple[str, ...] = ()
    #: Those that have no unit, such as a correlation. All others are in percent.
    unitless: tuple[str, ...] = ()
    #: A group → the file that this task takes in place of the usual one, unless the user's command or file names one.
    picks: dict[str, str] = {}
    #: What the task has measured on a run's sources. It follows from them, and so is no part of the run's id.
    facts: dict[str, Any] = {}


class Download(Section):
    url: str
    #: The name to keep it under.
    file: str
    #: "md5:..." or "sha256:...", only where one is published.
    checksum: str | None = None


class HubCopy(Section):
    """A dataset's Parquet files on Hugging Face."""

    repository: str
    revision: str = "main"


class About(Section):
    """What is published of a dataset. Only `domainbed_order` can change a run."""

    title: str = ""
    #: What tables and figures call the dataset and its domains.
    display_names: dict[str, str] = {}
    credit: str = ""
    terms: str = ""
    #: Where a person can get it by hand.
    page: str | None = None
    downloads: tuple[Download, ...] = ()
    hub: HubCopy | None = None
    classes: int | None = None
    #: Domain → `train`, `val`, `test` or `all` → images, as the reader gives them from a whole copy.
    #: `train` and `val` hold for the official split only.
    counts: dict[str, dict[Literal["train", "val", "test", "all"], int]] = {}
    #: DomainBed's name for it, and its domains in the order in which DomainBed numbers them.
    domainbed_name: str | None = None
    domainbed_order: tuple[str, ...] = ()


def _rising(value_range: tuple[float, float]) -> tuple[float, float]:
    if value_range[0] >= value_range[1]:
        raise ValueError("black must be below white, as in [0,4095]")
    return value_range


#: A number, or a colour as #rrggbb.
MaskValue = Annotated[int, Field(strict=True)] | Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
#: The keys of `dataset` that a task reads its labels by.
LABEL_KEYS = ("label_separator", "blanks", "uncertain", "mask_values", "mask_ignore")


class DatasetSettings(Section):
    name: str
    import_path: ImportPath
    #: Arguments of the reader: folder names, declared domains, and so on.
    layout: dict[str, Any] = {}
    #: Further arguments of the reader, which users set as `dataset.NAME`.
    options: dict[str, Any] = {}
    about: About | None = None
    path: Path | None = None
    domains: Names | None = None
    #: One side, or height and width.
    image_size: Annotated[Side | tuple[Side, Side], Field(union_mode="left_to_right")]
    resample: Literal["bilinear", "bicubic"] = "bilinear"
    #: The values that become black and white, in images of more than 8 bits.
    value_range: Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_rising)] | None = None
    #: Of images with further bands: the one that becomes grey, or the three that become red, green and blue. From 1.
    bands: Annotated[tuple[Count] | tuple[Count, Count, Count], BeforeValidator(as_list)] | None = None
    #: Of files with several pages or frames: the one that is read, from 1.
    page: Count | None = None
    limit: Count | None = None
    #: Of each domain, class and split: a fixed random subset, of which a smaller share is a part.
    share: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: If given, the one domain is cut into so many, with its groups kept whole.
    folds: Annotated[int, Field(ge=2, le=100, strict=True)] | None = None
    skip_unreadable: bool = False
    #: Between the labels in one cell.
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    #: What an empty cell and -1 mean in a label's column.
    blanks: Literal["negative", "ignore"] | None = None
    uncertain: Literal["negative", "positive", "ignore"] | None = None
    #: Each class's values in the masks, and the one that marks pixels without a label.
    mask_values: dict[str, Annotated[tuple[MaskValue, ...], BeforeValidator(as_list)]] | None = None
    mask_ignore: MaskValue | None = None
    #: "domainbed" splits every domain anew for each `trial`, which planning sets to the seed.
    protocol: Literal["own", "domainbed"] = "own"
    trial: Whole = 0

    @property
    def size(self) -> tuple[int, int]:
        return (self.image_size,) * 2 if isinstance(self.image_size, int) else self.image_size


class BackboneSettings(Section):
    name: str
    import_path: ImportPath
    options: dict[str, Any] = {}
    #: A hub tag, a file, or "none". Never "auto": that has been resolved.
    weights: str
    #: Chooses one of several sets of weights in a file.
    weights_prefix: str | None = None
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]
    #: "probe" is a linear head that trains on the cached features of a frozen backbone.
    head: Literal["linear", "embedding", "bn_neck", "probe"] = "linear"
    #: Whether the last stage keeps the resolution of the one before.
    unstrided_last_stage: bool = False
    #: Whether a CLIP keeps its projection and gives unit vectors, which can be compared with those of texts.
    projected: bool = False


class AugmentSettings(Section):
    name: str = "none"
    flip: Probability = 0.0
    quarter_turn: Probability = 0.0
    zoom_crop: Probability = 0.0
    #: The least share of the area that a random resized crop keeps.
    min_area: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: Whether that crop's shape is drawn on the image before it was resized.
    crop_original: bool = False
    #: Pixels of black border from which a crop of the original size is taken.
    pad_crop: Whole = 0
    brightness: NonNegative = 0.0
    contrast: NonNegative = 0.0
    saturation: NonNegative = 0.0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    grey: Probability = 0.0
    trivial: Probability = 0.0


def _weights_by_name(value: object) -> object:
    """From text such as `{bénin:3, "a, b":2}`, in which a name is always text."""
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    try:
        weights = yaml.load(re.sub(r":(?=[-+.\deE]+\s*[,}])", ": ", value), yaml.BaseLoader)
        return {name: float(weight) for name, weight in weights.items()}
    except (yaml.YAMLError, ValueError, TypeError, AttributeError):
        raise ValueError(
            "write it as {name:3,other:0.5}, with double quotes round a name that has punctuation"
        ) from None


class TrainSettings(Section):
    #: Exactly one of these two is given.
    epochs: Count | None = None
    steps: Count | None = None
    #: Steps between validations. None validates after each epoch.
    eval_every: Count | None = None
    #: The step after which the first of those comes, if not after `eval_every`.
    first_eval: Count | None = None
    #: Whether validation averages the sources' scores, and does not pool their images.
    val_by_domain: bool = False
    val_augmented: bool = False
    #: Training ends after this many validations in a row that are no better than the best.
    patience: Count | None = None
    #: Which is better of two validations with equal scores. Unless a recipe says otherwise, it resolves to "loss".
    tie_break: Literal["earliest", "loss"] = "earliest"
    batch_size: Count
    #: If given, a batch has this many images from each source, whatever `batch_size` says.
    batch_per_domain: Count | None = None
    #: Whether those are drawn with replacement.
    replacement: bool = False
    optimizer: Literal["sgd", "adam", "adamw"]
    lr: Positive
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegative
    #: If given, the decay moves by equal factors from `weight_decay` in the first epoch to this in the last.
    final_weight_decay: Positive | None = None
    #: "restarts" is a cosine within each epoch.
    schedule: Literal["cosine", "step", "constant", "restarts"]
    schedule_per: Literal["epoch", "step"] = "epoch"
    #: Under the step schedule, the epochs between divisions by ten.
    decay_every: Count = 20
    #: If given, the epochs after which it divides instead.
    decay_at: Annotated[tuple[Count, ...], BeforeValidator(as_list)] = ()
    #: Epochs in which the rate rises from a hundredth.
    lr_warmup: Whole = 0
    #: Of the training images: a fixed random subset, of which a smaller share is a part.
    data_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: 0 is one pass over the training images.
    steps_per_epoch: Whole = 0
    #: If not 0, batches hold this many images of each of their classes.
    images_per_class: Whole = 0
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0
    #: The weight of the batch-hard triplet loss.
    triplet: NonNegative = 0.0
    #: The backbone's share of the learning rate. 0 freezes it, BatchNorm statistics included.
    backbone_lr_scale: NonNegative = 1.0
    #: Each layer of the backbone gets this share of the next one's rate.
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    #: If not 0, the backbone is frozen, and corrections of this rank to its weights train.
    lora_rank: Whole = 0
    #: Whether the head is fitted to the initial features before the first step.
    probe_first: bool = False
    #: Whether a probe's head is solved for, and takes no steps.
    solve: bool = False
    #: Texts with {} for a class's name. If given, the solved head is pulled toward their embeddings, and not zero.
    prompts: Annotated[tuple[Annotated[str, Field(pattern=r"\{\}")], ...], BeforeValidator(as_list)] = ()
    #: Whether those embeddings are the head, which then learns nothing from the images.
    zero_shot: bool = False
    #: A CLIP of timm's, as NAME.TAG, from which the network also learns. The prompts are then for it.
    teacher: str = "none"
    #: BatchNorm keeps its initial statistics. Its scales and shifts still train.
    freeze_bn: bool = False
    #: On the backbone's features.
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    balance: Literal["none", "class", "domain", "both"] = "none"
    #: Or a weight per class name, where 1 is the default.
    class_weights: Annotated[Literal["none", "balanced"] | dict[str, Positive], BeforeValidator(_weights_by_name)] = (
        "none"
    )
    average: Literal["none", "ema", "swad"] = "none"
    ema_decay: Annotated[float, Field(gt=0, lt=1)] = 0.999
    swad_patience: Count = 3
    swad_overfit_patience: Count = 6
    swad_tolerance: NonNegative = 0.3

    @property
    def length(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.epochs} epochs"

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.epochs is None) == (self.steps is None):
            raise UserError("train.epochs and train.steps each say how long to train. Give exactly one of them.")
        if self.final_weight_decay and not self.weight_decay:
            raise UserError("train.final_weight_decay is reached by equal factors. Set train.weight_decay above 0.")
        if self.lora_rank and not self.backbone_lr_scale:
            raise UserError("train.lora_rank trains a part of the backbone. Set train.backbone_lr_scale above 0.")
        if self.zero_shot and not self.prompts:
            raise UserError("train.zero_shot needs train.prompts. Set recipe=zero_shot, which has both.")
        if self.teacher != "none" and not ("." in self.teacher and self.prompts):
            raise UserError(
                "train.teacher takes a CLIP as NAME.TAG, and needs train.prompts. recipe=robust_distilled has both."
            )
        if self.patience and self.average == "swad":
            raise UserError("train.average=swad has no model to validate until the end. Leave out train.patience.")
        return self


class EvalSettings(Section):
    metric: str
    oracle: bool = False


class AdaptSettings(Section):
    """How a trained method adapts to unlabelled images."""

    name: str
    import_path: ImportPath
    batch_size: Annotated[int, Field(ge=2, strict=True)] = 64
    #: Each with its values, of which source validation chooses one. Without it, the first counts.
    options: dict[str, Annotated[tuple[Any, ...], BeforeValidator(as_list), Field(min_length=1)]] = {}

    @property
    def candidates(self) -> list[dict[str, Any]]:
        return [dict(zip(self.options, values, strict=True)) for values in product(*self.options.values())]

    def as_config(self) -> dict[str, Any]:
        options = {name: list(values) if len(values) > 1 else values[0] for name, values in self.options.items()}
        return {"name": self.name, "batch_size": self.batch_size, **options}


class SpeedSettings(Section):
    """Ways to compute the same thing. They change results by rounding at most, and so no run id."""

    name: str = "default"
    keep_memory: StrictBool = True
    winograd: StrictBool | Literal["auto"] = "auto"
    resident: StrictBool = False
    compile: Literal["none", "kernels", "cuda_graphs"] = "none"
    cudnn_autotune: StrictBool = False
    #: Images in a pass without gradient. None takes as many as suit the device and the image size.
    eval_batch_size: Count | None = None
    #: A checkpoint follows the first step that ends this long after the last checkpoint.
    checkpoint_seconds: NonNegative = 60.0
    checkpoint_at_validation: StrictBool = True


class LoggerSettings(Section):
    name: Literal["none", "wandb", "tensorboard"] = "none"
    project: Annotated[str, Field(pattern=r"^[^/\\#?%:]{1,128}$")] = "dgbench"
    entity: str | None = None
    group: str | None = None
    mode: Literal["online", "offline", "disabled"] = "online"
    #: Seconds that a finished run waits for its upload.
    timeout: Positive = 60.0

    @property
    def uses_wandb(self) -> bool:
        return self.name == "wandb" and self.mode != "disabled"


class Settings(Section):
    """One configuration, with every value filled in and checked."""

    task: TaskSettings
    method: MethodSettings
    dataset: DatasetSettings
    backbone: BackboneSettings
    recipe: str
    budget: str
    augment: AugmentSettings
    train: TrainSettings
    eval: EvalSettings
    adapt: AdaptSettings | None = None
    target: Names
    holdout: Count
    sources: Names | None
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)]
    #: Which of the recipe's random settings were drawn, and for which keys. 0 is the defaults.
    draw: Whole = 0
    searched: tuple[str, ...] = ()
    precision: Literal["fp32", "bf16"]
    device: Device = "auto"
    data_root: Path = Field(default_factory=default_data_root)
    cache_dir: Path = Field(default_factory=default_cache_dir)
    runs_dir: Path = Field(default_factory=default_runs_dir)
    rerun: bool = False
    print_config: bool = False
    speed: SpeedSettings = SpeedSettings()
    logger: LoggerSettings = LoggerSettings()
    #: The command's keys, with their values as it writes them, and its --config-dir. They are only ever printed.
    given: dict[str, str] = {}
    config_dirs: tuple[Path, ...] = ()
    #: Those of its keys that tell it from the other runs of its sweep, beyond method, dataset, target and seed.
    swept: tuple[str, ...] = ()
    #: The keys of `method` and `train` that were given another value than recipe, weights and budget give them.
    changed: tuple[str, ...] = ()

    def as_config(self) -> dict[str, Any]:
        """The settings that bear on results, under the keys that the command line uses."""
        folders, steering = (
            {"data_root", "cache_dir", "runs_dir", "config_dirs"},
            {"rerun", "print_config", "device", "speed", "logger"},
        )
        config = self.model_dump(
            mode="json", exclude={*folders, *steering, "given", "changed", "swept", "searched", "adapt"}
        )
        config["task"] = {"name": self.task.name, **self.task.options}
        config["method"] = {"name": self.method.name, **self.method.options}
        for internal in ("target", "layout", "options", "about", "trial"):
            del config["dataset"][internal]
        config["dataset"] = {k: v for k, v in config["dataset"].items() if k not in LABEL_KEYS or v is not None}
        config["dataset"] |= self.dataset.options
        del config["backbone"]["target"]
        return config | ({"adapt": self.adapt.as_config()} if self.adapt else {})

    def words(self) -> list[str]:
        """After `dgbench train`, they give these settings."""
        return [
            *(f"{key}={value}" for key, value in self.given.items()),
            *(f"--config-dir={folder}" for folder in self.config_dirs),
        ]

    def swept_words(self) -> list[str]:
        return [f"{key.lstrip('+')}={self.given[key]}" for key in self.swept]

    def with_keys(self, **values: Any) -> "Settings":
        """As if the command had given these keys, on which no other setting may depend."""
        given = self.given | {key: as_word(value) for key, value in values.items()}
        return self.model_copy(update={**values, "given": given})

    @property
    def validated_metrics(self) -> list[str]:
        """Those that every validation measures."""
        return list(dict.fromkeys([self.task.shown[0], self.eval.metric]))

    @property
    def lower_is_better(self) -> bool:
        """Of the metric that selects."""
        return self.eval.metric in self.task.errors

    def own_code(self) -> set[str]:
        """The import paths of what it computes with, but dgbench's own."""
        parts = [self.task, self.backbone, *self.method.members, *([self.adapt] if self.adapt else [])]
        return {part.import_path for part in parts if not is_built_in(part.import_path)}  # type: ignore[attr-defined]

    @property
    def is_probe(self) -> bool:
        return self.backbone.head == "probe"

    def display_names(self) -> dict[str, str]:
        methods = {part.name: part.display_name for part in self.method.members if part.display_name}
        return methods | (self.dataset.about.display_names if self.dataset.about else {})

    def neutral_values(self) -> dict[str, Any]:
        """By dotted key: what a record that was written before the key existed implies."""
        values = {f"method.{name}": value for name, value in self.method.neutral.items()}
        values["dataset.resample"] = DatasetSettings.model_fields["resample"].default
        values |= {"dataset.value_range": None, "dataset.bands": None, "dataset.page": None, "draw": 0}
        values |= {"dataset.share": 1.0, "dataset.folds": None}
        for key, section in (("augment", AugmentSettings), ("backbone", BackboneSettings), ("train", TrainSettings)):
            fields = [(name, field) for name, field in section.model_fields.items() if name != "options"]
            values |= {f"{key}.{name}": field.default for name, field in fields if not field.is_required()}
        return values
