"""A run is named by what determines its weights, and a score by what determines its numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from dgbench.hashing import hash_value
from dgbench.runs.own_code import own_versions, source_hash
from dgbench.settings import Settings

#: Raise this with any change to the data pipeline or the training loop that changes results.
ENGINE_REVISION = 1


def run_id(settings: Settings, sources: Mapping[str, str], weights: str | None, oracle: Mapping[str, str]) -> str:
    """`sources` and `oracle` map domains to their fingerprints; `weights` is the initial weights' hash.

    The target counts only under `eval.oracle`, since that run scores it after every epoch.
    """
    method, backbone = settings.method, settings.backbone
    arguments = method.arguments(training=True)
    determinants: dict[str, Any] = {
        "code": code_version(settings),
        "method": method.name,
        "options": {k: v for k, v in arguments.items() if k not in method.neutral or v != method.neutral[k]},
        "backbone": backbone.model_dump(mode="json", exclude={"import_path", "weights"}, exclude_defaults=True),
        "weights": weights,
        "sources": list(sources.items()),
        "image_size": settings.dataset.size,
        "augment": settings.augment.model_dump(mode="json", exclude={"name"}, exclude_defaults=True),
        "train": settings.train.model_dump(mode="json", exclude_defaults=True),
        # AUROC once ranked probabilities, which can select another epoch.
        "metric": "auroc of log-odds" if settings.eval.metric == "auroc" else settings.eval.metric,
        "oracle": list(oracle.items()),
        "precision": settings.precision,
        "seed": settings.seed,
    }
    if settings.dataset.resample != "bilinear":
        determinants["resample"] = settings.dataset.resample
    determinants |= settings.dataset.model_dump(include={"value_range", "bands", "page"}, exclude_none=True)
    return hash_value(determinants)[:16]


def score_id(settings: Settings, targets: Mapping[str, str], domains: Sequence[str]) -> str:
    """`targets` maps each held-out domain's name to its fingerprint, and `domains` is all of the dataset's.

    What names a table counts too, so that a run shared by two recipes has a record in the table of each.
    """
    test_time = {name: settings.method.options[name] for name in settings.method.test_time}
    table = [settings.recipe, settings.budget, list(domains), *([settings.draw] if settings.draw else [])]
    determinants: dict[str, Any] = {"targets": dict(targets), "test_time": test_time, "table": table}
    if settings.adapt:
        determinants["adapt"] = [settings.adapt.model_dump(mode="json"), adapter_version(settings)]
    return hash_value(determinants)[:12]


def code_version(settings: Settings) -> dict[str, int | str]:
    """Revision numbers for dgbench's code, and hashes for the user's own."""
    members = settings.method.members
    return {
        "engine": ENGINE_REVISION,
        "method": "+".join(str(part.revision) for part in members) if settings.method.parts else members[0].revision,
        **own_versions(settings.method, settings.backbone),
    }


def adapter_version(settings: Settings) -> dict[str, str]:
    """Only a user's own has one. It bears on a score, and not on the training."""
    digest = settings.adapt and source_hash(settings.adapt.import_path)
    return {"adapter_source": digest[:16]} if digest else {}
