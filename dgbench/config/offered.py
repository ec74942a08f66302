"""Choices of `backbone=` and `method=` that have no file: any timm model, and combinations."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import ValueType
from omegaconf import OmegaConf

from dgbench.common.errors import UserError, suggest
from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import parse_override


def offer_names(store: ConfigStore, overrides: Sequence[str], own_dirs: Sequence[Path]) -> None:
    """Put in `store` what the overrides name. A YAML file of that name takes precedence."""
    for override in overrides:
        group = override.partition("=")[0]
        if group not in ("backbone", "method"):
            continue
        files = [file.stem for folder in (CONFIG_DIR, *own_dirs) for file in folder.glob(f"{group}/*.yaml")]
        known = sorted([*files, *(name.removesuffix(".yaml") for name in store.repo.get(group, ()))])
        for name in _names(override):
            if name not in known and group == "backbone":
                _offer_timm_model(store, name)
            elif name not in known and "+" in name:
                _offer_combination(store, name, known)


def _names(argument: str) -> list[str]:
    """The one value, or those of a sweep."""
    override = parse_override(argument)
    if override.value_type in (ValueType.SIMPLE_CHOICE_SWEEP, ValueType.CHOICE_SWEEP):
        return [name.strip("'\"") for name in override.sweep_string_iterator()]
    return [] if override.is_sweep_override() else [str(override.value())]


def _offer_timm_model(store: ConfigStore, name: str) -> None:
    template = OmegaConf.load(CONFIG_DIR / "backbone" / "timm.yaml")
    model, _, tag = name.partition(".")  # timm's own spelling, as in resnet50.a1_in1k
    store.store(name, OmegaConf.merge(template, {"name": model}, {"weights": tag} if tag else {}), group="backbone")


def _offer_combination(store: ConfigStore, name: str, methods: Sequence[str]) -> None:
    """Each part of `method=A+B` has its options under `method.A` and `method.B`."""
    parts = name.split("+")
    if unknown := [part for part in parts if part not in methods]:
        raise UserError(f"Unknown method {unknown[0] or name}. {suggest(unknown[0], methods)}")
    if len(set(parts)) < len(parts):
        raise UserError(f"method={name} names a method twice. Name each once.")
    defaults = [*(f"{part}@{part}" for part in parts), "_self_"]
    store.store(name, {"defaults": defaults, "name": name, "parts": parts}, group="method")
