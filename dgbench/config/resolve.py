"""The one place where precedence is decided."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from dgbench.config.dataset_options import dataset_settings
from dgbench.config.method_options import method_settings, without_own_values
from dgbench.config.validation import validated
from dgbench.errors import UserError, suggest
from dgbench.files import require_writable
from dgbench.models.weights import NONE, PAPERS_TAG, choose_weights, normalisation, require_papers_weights
from dgbench.settings import MethodSettings, Settings, TrainSettings

log = logging.getLogger(__name__)

Node = Mapping[str, Any]

#: What a recipe, a budget or a set of weights may hold.
_LAYER_KEYS = ("name", "pinned_tag", "dataset", "backbone", "train", "methods")
#: Top-level keys that steer the command or feed the layers, and are no settings themselves.
_NOT_SETTINGS = ("print_config", "weights_settings")
#: Keys of `train` that act only under one value of another.
_NEEDS = {
    "momentum": ("optimizer", "sgd"),
    "ema_decay": ("average", "ema"),
    **dict.fromkeys(["decay_every", "decay_at"], ("schedule", "step")),
    **dict.fromkeys(["swad_patience", "swad_overfit_patience", "swad_tolerance"], ("average", "swad")),
}


def resolve(config: Node, overrides: Sequence[str] = (), papers_weights: bool = False) -> Settings:
    """Fill a composed config's nulls and check every value.

    Lowest first: the method's default, the recipe, the weights' optimiser settings, the budget and
    the dataset's refinement of it, an explicit value. With `papers_weights`, `auto` takes no stand-in
    at the paper's budget.
    """
    for section in ("method", "dataset", "backbone", "recipe", "budget", "augment", "train", "eval", "speed"):
        if not isinstance(config.get(section), Mapping):
            raise UserError(f"{section} holds several keys. Set them one by one, as {section}.KEY=VALUE.")
    dataset = dict(config["dataset"])
    recipe, budget = config["recipe"], config["budget"]
    budgets = [budget, dataset.pop("budgets", {}).get(budget["name"], {})]
    for layer in (recipe, *budgets):
        for key in layer.keys() - set(_LAYER_KEYS):
            raise UserError(f"Unknown key {key} in a recipe or budget. {suggest(key, _LAYER_KEYS)}")

    folders = {key: Path(str(config[key])).expanduser() for key in ("data_root", "runs_dir")}
    cache_dir = Path(str(config["cache_dir"] or user_cache_path("dgbench"))).expanduser()
    require_writable(cache_dir, "cache_dir")

    def settings_with(backbone: Node) -> Settings:
        layers = [recipe, config["weights_settings"].get(backbone["weights"], {}), *budgets]

        def inherited(method: str) -> Node:
            return _merged([layer.get("methods", {}).get(method, {}) for layer in layers])

        values = {
            **{key: value for key, value in config.items() if key not in _NOT_SETTINGS},
            **folders,
            "cache_dir": cache_dir,
            "overrides": overrides,
            "recipe": recipe["name"],
            "budget": budget["name"],
            "method": method_settings(config["method"], inherited),
            "dataset": dataset_settings(_section("dataset", layers, dataset)),
            "backbone": backbone,
            "augment": _merged([config["augment"]]),
            "train": _train_section(layers, _without_idle_values(layers, config["train"])),
        }
        settings = _with_fitting_metric(validated(Settings, values))
        usual = method_settings(without_own_values(config["method"]), inherited), _train_section(layers, {})
        return settings.model_copy(update={"changed": _changed(settings, *usual)})

    backbone = {"weights": "auto", **_section("backbone", [recipe, *budgets], config["backbone"])}
    # Here a null is a value, which merging would drop: it says to ask timm.
    tags = backbone.pop("tags", config["backbone"].get("tags", []))
    advice = backbone.pop("from_scratch_warning", None)
    # A first pass with stand-ins, so that a mistake is reported before anything is downloaded.
    name = settings_with({"mean": (0, 0, 0), "std": (1, 1, 1), **backbone}).backbone.name
    if papers_weights and budget["name"] == "paper" and backbone["weights"] == "auto" and PAPERS_TAG in (tags or ()):
        backbone["weights"] = require_papers_weights(name)
    weights = choose_weights(name, str(backbone["weights"]), tags, budget.get("pinned_tag"), cache_dir)
    if advice and (backbone["weights"], weights) == ("auto", NONE):
        log.warning("%s starts from scratch. %s", name, advice)
    return settings_with({**normalisation(name, weights), **backbone, "weights": weights})


def _changed(settings: Settings, method: MethodSettings, train: Node) -> tuple[str, ...]:
    actual = settings.train.model_dump(mode="json")
    usual: dict[str, Any] = {name: field.default for name, field in TrainSettings.model_fields.items()} | {
        "decay_at": [],
        **train,
    }
    return (
        *(f"method.{name}" for name, value in settings.method.options.items() if value != method.options[name]),
        *(f"train.{name}" for name, value in actual.items() if value != usual[name]),
    )


def _with_fitting_metric(settings: Settings) -> Settings:
    metric, dataset = settings.eval.metric, settings.dataset
    if metric != "accuracy" and (metric == "mAP") != (dataset.task == "retrieval"):
        choices = "accuracy (rank 1) or mAP" if dataset.task == "retrieval" else "accuracy or another metric"
        raise UserError(f"eval.metric={metric} does not apply to {dataset.name}, a {dataset.task} task. Use {choices}.")
    return settings


def _section(key: str, layers: Sequence[Node], explicit: Node) -> dict[str, Any]:
    values = _merged([*(layer.get(key, {}) for layer in layers), explicit])
    if "_target_" in values:
        values["import_path"] = values.pop("_target_")
    return values


def _train_section(layers: Sequence[Node], explicit: Node) -> dict[str, Any]:
    """Above the recipe, a rate and a decay that were meant for another optimiser than the final one are dropped."""
    recipe, *above = (layer.get("train", {}) for layer in layers)
    final = _merged([recipe, *above, explicit]).get("optimizer")
    above = [
        each if each.get("optimizer", final) == final else {**each, "lr": None, "weight_decay": None} for each in above
    ]
    return _merged([recipe, *above, explicit])


def _without_idle_values(layers: Sequence[Node], explicit: Node) -> Node:
    """A value that has no effect would make another run of the same training."""
    train = _train_section(layers, explicit)
    idle = [key for key, (switch, on) in _NEEDS.items() if explicit.get(key) is not None and train.get(switch) != on]
    for key in idle:
        log.warning("train.%s is ignored, since it needs train.%s=%s.", key, *_NEEDS[key])
    return {key: value for key, value in explicit.items() if key not in idle}


def _merged(nodes: Sequence[Node]) -> dict[str, Any]:
    return {key: value for node in nodes for key, value in node.items() if value is not None}
