"""The one place where precedence is decided."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError, suggest
from dgbench.common.files import require_writable
from dgbench.common.places import default_cache_dir, default_data_root, default_runs_dir
from dgbench.common.registry import BUILT_IN
from dgbench.common.settings import BackboneSettings, DatasetSettings, MethodSettings, Settings, TrainSettings
from dgbench.common.validation import validated, validated_value
from dgbench.config.options import (
    adapt_settings,
    dataset_settings,
    method_settings,
    search_ranges,
    task_settings,
    without_own_values,
)
from dgbench.config.search import Range, Version, drawn
from dgbench.models.hub import published
from dgbench.models.weights import IMAGENET, TIMM_BACKBONE, choose_weights, is_file, native_size, trained_with

log = logging.getLogger(__name__)

Node = Mapping[str, Any]

FOLDERS = {"data_root": default_data_root, "cache_dir": default_cache_dir, "runs_dir": default_runs_dir}
_USUAL_PROJECTION = 512
#: Keys of `train` and `method` that decide whether a method's schedule starts in time.
_TIMING = ("steps", "epochs", "anneal", "burn_in", "select_early")
#: What a recipe, a budget or a set of weights may hold.
_LAYER_KEYS = (
    "name",
    "pinned_tag",
    "dataset",
    "backbone",
    "train",
    "methods",
    "budgets",
    "datasets",
    "search",
    "draws",
    "keeps_its_optimiser",
)
#: A key of `train` → the one that it replaces in the layers below.
_REPLACES = {
    "steps": "epochs",
    "epochs": "steps",
    "batch_size": "batch_per_domain",
    "weight_decay": "final_weight_decay",
}
#: The keys of `train` that mean something without steps.
_OF_A_SOLVED_HEAD = (
    *("solve", "prompts", "zero_shot", "weight_decay", "label_smoothing", "class_weights", "balance", "data_share"),
    *("tie_break", "val_by_domain"),
)
#: Keys of `train` that act only under one value of another.
_NEEDS = {
    "momentum": ("optimizer", "sgd"),
    "ema_decay": ("average", "ema"),
    **dict.fromkeys(["decay_every", "decay_at"], ("schedule", "step")),
    **dict.fromkeys(["swad_patience", "swad_overfit_patience", "swad_tolerance"], ("average", "swad")),
}


def load_settings(config: Node) -> Settings:
    """Fill a composed config's nulls, check every value, and then name the initial weights. Nothing is downloaded.

    Lowest first: the method's default, the recipe, the weights' optimiser settings, the budget and
    the dataset's refinement of it, an explicit value.
    """
    recipe, *budgets = layers = _layers(config)
    backbone = {"weights": "auto", **_section("backbone", layers, config["backbone"])}
    is_native = _section("dataset", layers, config["dataset"]).get("image_size") == "native"
    if is_native:  # any size will do until the weights are chosen
        config = {**config, "dataset": {**config["dataset"], "image_size": 224}}
    settings = _checked(config, layers, backbone)

    draw, searched = _search_layer(config, settings)
    if settings.draw:
        # A budget cuts a method's schedule to fit its steps, which a drawn one would outlast.
        cuts = [{"methods": layer["methods"]} for layer in layers[2:] if "methods" in layer]
        recipe, *budgets = layers = [*layers, draw, *cuts]
        settings = _checked(config, layers, backbone)
    _require_epochs_past_the_warmup(settings)
    require_writable(settings.cache_dir, "cache_dir")
    chosen: dict[str, Any] = {"backbone": _with_weights(settings, config, backbone)}
    weights = chosen["backbone"].weights
    if is_native:
        chosen["dataset"] = settings.dataset.model_copy(update={"image_size": _native_size(settings, weights)})
    elif config["dataset"].get("image_size") is None:
        chosen["dataset"] = _in_whole_patches(settings.dataset, settings.backbone.name)
    if weights in config["weights_settings"] and not (settings.is_probe or recipe.get("keeps_its_optimiser")):
        layers = [recipe, config["weights_settings"][weights], *budgets]
        chosen["train"] = validated(TrainSettings, _train(config, layers), "train")
    settings = settings.model_copy(update=chosen)
    settings = settings.model_copy(update={"train": _solved_if_possible(settings, config["train"])})
    settings = settings.model_copy(update={"changed": _changed(settings, config, layers), "searched": searched})
    return settings.model_copy(update={"method": _method_in_its_run(settings)})


def folders_of(config: Node) -> dict[str, Path]:
    return {key: Path(str(config.get(key) or default())).expanduser() for key, default in FOLDERS.items()}


def _layers(config: Node) -> list[Node]:
    """The recipe, its refinement for the dataset, the budget, and the dataset's and recipe's refinements of that."""
    for section in ("task", "method", "dataset", "backbone", "recipe", "budget", "augment", "train", "eval", "speed"):
        if not isinstance(config.get(section), Mapping):
            raise UserError(f"{section} holds several keys. Set them one by one, as {section}.KEY=VALUE.")
    recipe, budget = config["recipe"], config["budget"]
    refinements = [each.get("budgets", {}).get(budget["name"], {}) for each in (config["dataset"], recipe)]
    layers = [recipe, recipe.get("datasets", {}).get(config["dataset"].get("name"), {}), budget, *refinements]
    if unknown := [key for layer in layers for key in layer if key not in _LAYER_KEYS]:
        raise UserError(f"Unknown key {unknown[0]} in a recipe or budget. {suggest(unknown[0], _LAYER_KEYS)}")
    return layers


def _search_layer(config: Node, settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
    """A layer like a budget's, and the keys that the search covers."""
    recipe = config["recipe"]
    if "search" not in recipe:
        if settings.draw:
            raise UserError(
                f"The recipe {settings.recipe} has no random search. Leave out draw, or set recipe=domainbed."
            )
        return {}, ()
    declared = recipe["search"] | recipe.get("datasets", {}).get(settings.dataset.name, {}).get("search", {})
    of_training = {name: validated(Range, each, f"recipe.search.{name}") for name, each in declared.items()}
    of_method = search_ranges(config["method"])
    version = validated_value(Version, recipe.get("draws", "published"), "recipe.draws")
    values = drawn(of_training | of_method, settings.draw, settings.seed, version) if settings.draw else {}
    layer: dict[str, Any] = {"train": {}, "methods": {}}
    for key, value in values.items():
        method, _, name = key.rpartition(".")
        (layer["methods"].setdefault(method, {}) if method else layer["train"])[name] = value
    options = of_method if settings.method.parts else [key.rpartition(".")[2] for key in of_method]
    return layer, (*(f"train.{name}" for name in of_training), *(f"method.{name}" for name in options))


def _checked(config: Node, layers: Sequence[Node], backbone: Node) -> Settings:
    """All but what follows from the weights, so that a mistake is reported before anything is downloaded."""
    dataset = _without(config["dataset"], ["budgets"])
    values = {
        **_without(config, ["weights_settings", *FOLDERS]),
        **folders_of(config),
        "task": (task := task_settings(config["task"])),
        "eval": {"metric": task.metrics[0], **_merged([config["eval"]])},
        "recipe": config["recipe"]["name"],
        "budget": config["budget"]["name"],
        "method": _method(config["method"], layers),
        "dataset": dataset_settings(_section("dataset", layers, dataset)),
        "backbone": {"mean": (0, 0, 0), "std": (1, 1, 1), **_without(backbone, ["tags", "like_imagenet"])},
        "augment": _merged([config["augment"]]),
        "train": _train(config, layers),
        "adapt": adapt_settings(config.get("adapt")),
    }
    settings = validated(Settings, values)
    if settings.eval.metric not in task.metrics:
        hint = suggest(settings.eval.metric, task.metrics)
        raise UserError(f"eval.metric={settings.eval.metric} does not apply to the task {task.name}. {hint}")
    return settings


def _with_weights(settings: Settings, config: Node, given: Node) -> BackboneSettings:
    """What the weights were trained with fills in what is not `given`."""
    backbone = settings.backbone
    # Here a null is a value, which merging has dropped: it says to ask timm.
    tags = given.get("tags", config["backbone"].get("tags", []))
    pinned = config["budget"].get("pinned_tag")
    weights = choose_weights(backbone.name, backbone.weights, tags, pinned, settings.cache_dir)
    if backbone.weights_prefix is not None and not is_file(weights):
        raise UserError("backbone.weights_prefix chooses within a file. Set backbone.weights=FILE, or leave it out.")
    is_known = given.get("like_imagenet") and weights in (tags or ())
    own: Node = IMAGENET if is_known else trained_with(backbone.name, weights, settings.cache_dir)
    if is_file(weights) and backbone.import_path == TIMM_BACKBONE and not {"mean", "like_imagenet"} & given.keys():
        _require_usual_normalisation(backbone.name, settings.cache_dir)
    inputs = {key: tuple(map(float, own[key])) for key in ("mean", "std") if key not in given}
    options = (own.get("options", {}) if backbone.import_path == TIMM_BACKBONE else {}) | backbone.options
    if backbone.projected:  # to timm, the projection is a classifier
        width = (
            _USUAL_PROJECTION
            if weights == "none" or is_file(weights)
            else published(backbone.name, weights, settings.cache_dir).outputs
        )
        options = {"num_classes": width} | options
    return backbone.model_copy(update={"weights": weights, "options": options, **inputs})


def _require_usual_normalisation(model: str, cache_dir: Path) -> None:
    usual = published(model, None, cache_dir)
    if {"mean": usual.mean, "std": usual.std} != IMAGENET:
        raise UserError(
            f"A weights file does not say how its images were normalised, and {model} is trained in "
            f"several ways. Set backbone.mean and backbone.std: timm's usual ones are "
            f"{usual.mean} and {usual.std}, and ImageNet's are {IMAGENET['mean']} and {IMAGENET['std']}."
        )


def _native_size(settings: Settings, weights: str) -> int | tuple[int, int]:
    if settings.backbone.import_path != TIMM_BACKBONE:
        raise UserError(
            f"dataset.image_size=native asks timm, which does not know {settings.backbone.name}. Give a size."
        )
    height, width = native_size(settings.backbone.name, weights, settings.cache_dir)
    return height if height == width else (height, width)


def _in_whole_patches(dataset: DatasetSettings, backbone: str) -> DatasetSettings:
    """A recipe's or budget's size, at the nearest that leaves no border unseen. timm's names state the patch."""
    if not (stated := re.search(r"_patch(\d+)", backbone)):
        return dataset
    patch = int(stated[1])
    height, width = (patch * max(1, round(side / patch)) for side in dataset.size)
    if (height, width) == dataset.size:
        return dataset
    return dataset.model_copy(update={"image_size": height if height == width else (height, width)})


def _method(node: Node, layers: Sequence[Node]) -> MethodSettings:
    return method_settings(node, lambda name: _merged([layer.get("methods", {}).get(name, {}) for layer in layers]))


def _solved_if_possible(settings: Settings, explicit: Node) -> TrainSettings:
    """Only ERM's loss on a probe is solved for, and whoever sets a key of the steps wants steps."""
    train, given = settings.train, _merged([explicit])
    of_steps = [f"train.{key}" for key in given if key not in _OF_A_SOLVED_HEAD]
    is_plain = settings.is_probe and settings.method.import_path == BUILT_IN["erm"]
    is_taught = train.teacher != "none"
    if is_taught and settings.is_probe:
        raise UserError("train.teacher is for a backbone that trains. Set recipe=robust_distilled or anchored_probe.")
    if train.solve and is_plain and not of_steps:
        return train
    if (train.prompts and not is_taught) or given.get("solve"):
        cure = (
            f"Leave out {of_steps[0]}" if of_steps else "Set method=erm, and recipe=probe, anchored_probe or zero_shot"
        )
        key = "prompts" if train.prompts else "solve"
        raise UserError(f"train.{key} is for a head that is solved for, and takes no steps. {cure}.")
    return train.model_copy(update={"solve": False})


def _method_in_its_run(settings: Settings) -> MethodSettings:
    method = settings.method
    if "freeze_bn" in settings.train.model_fields_set:  # what is stated overrules MIRO's habit
        for part in (each for each in method.members if each.import_path == BUILT_IN["miro"]):
            method = method.with_options({f"{part.name}.batch_norm" if method.parts else "batch_norm": "recipe"})
    is_retimed = any(key.rpartition(".")[2] in _TIMING for key in settings.changed)
    is_published = (settings.recipe, settings.budget) == ("domainbed", "paper") and not is_retimed
    return method.model_copy(update={"is_published_draw": is_published and settings.draw > 0})


def _train(config: Node, layers: Sequence[Node]) -> dict[str, Any]:
    return _train_section(layers, _without_idle_values(layers, config["train"]))


def _changed(settings: Settings, config: Node, layers: Sequence[Node]) -> tuple[str, ...]:
    method = _method(without_own_values(config["method"]), layers)
    actual = settings.train.model_dump(mode="json")
    usual: dict[str, Any] = {name: field.default for name, field in TrainSettings.model_fields.items()} | {
        "decay_at": [],
        "prompts": [],
        **_train_section(layers, {}),
    }
    if config["train"].get("solve") is None:  # then it follows from the method and the other keys
        usual["solve"] = actual["solve"]
    return (
        *(f"method.{name}" for name, value in settings.method.options.items() if value != method.options[name]),
        *(f"train.{name}" for name, value in actual.items() if value not in (usual[name], None)),
    )


def _require_epochs_past_the_warmup(settings: Settings) -> None:
    """Any method's warm-up is checked once it is built. ConstStyle's can be told without that wait."""
    epochs = settings.train.epochs
    for part in settings.method.members:
        warms_up = part.import_path == BUILT_IN["conststyle"] and part.options["variant"] != "pretrained_features"
        if warms_up and epochs and epochs <= (warmup := part.options["warmup"]):
            key = f"method.{part.name}.warmup" if settings.method.parts else "method.warmup"
            raise UserError(
                f"ConstStyle starts to act after its warm-up of {key}={warmup} epochs, but this run ends in epoch "
                f"{epochs}. Set train.epochs={warmup + 1} or more"
                + (f", or {key}={epochs - 1}." if epochs > 1 else ".")
            )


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
    values: dict[str, Any] = {"tie_break": "loss"}
    for layer in (_merged([each]) for each in (recipe, *above, explicit)):
        replaced = [other for key, other in _REPLACES.items() if key in layer]
        values = _without(values, replaced) | layer
    return values


def _without_idle_values(layers: Sequence[Node], explicit: Node) -> Node:
    """A value that has no effect would make another run of the same training.

    It is dropped only where its switch is given too, as in a sweep over that. Otherwise the switch was forgotten.
    """
    train, given = _train_section(layers, explicit), _merged([explicit])
    idle = [key for key, (switch, on) in _NEEDS.items() if key in given and train.get(switch) != on]
    for key in idle:
        switch, on = _NEEDS[key]
        if switch not in given:
            raise UserError(f"train.{key} has no effect without train.{switch}={on}. Add that, or leave it out.")
    if "batch_size" in given and train.get("batch_per_domain"):
        log.warning("train.batch_size is ignored, since train.batch_per_domain sets the size of a batch.")
        idle.append("batch_size")
    return _without(explicit, idle)


def _without(node: Node, keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key not in keys}


def _merged(nodes: Sequence[Node]) -> dict[str, Any]:
    return {key: value for node in nodes for key, value in node.items() if value is not None}
