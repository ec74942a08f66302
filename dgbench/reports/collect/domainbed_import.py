"""Reads a sweep of DomainBed's own code as records, which exist only for the report."""

import json
import logging
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dgbench.errors import UserError, listing
from dgbench.reports.collect.domainbed_rules import score_at
from dgbench.reports.collect.settings import grouped
from dgbench.reports.collect.setups import DOMAINBED_SPLIT
from dgbench.reports.display_names import shipped_configs
from dgbench.runs.record import Epoch, Record

log = logging.getLogger(__name__)

_LOSSES = ("loss", "nll", "gen_loss", "total_loss")


class _Arguments(BaseModel):
    dataset: str
    algorithm: str
    test_envs: list[int]
    trial_seed: int
    hparams_seed: int
    holdout_fraction: float = 0.2
    uda_holdout_fraction: float = 0.0
    steps: int | None = None
    checkpoint_freq: int | None = None
    #: The overrides, as JSON.
    hparams: str | None = None


class _Line(BaseModel):
    """One checkpoint. Its further fields are the accuracies and the losses."""

    model_config = ConfigDict(extra="allow")

    args: _Arguments
    hparams: dict[str, Any]
    step: int
    epoch: float = 0.0
    step_time: float | None = None


def import_sweep(folder: Path) -> list[Record]:
    files = sorted(folder.rglob("results.jsonl"))
    if not files:
        raise UserError(f"domainbed={folder} holds no results.jsonl. Name the --output_dir of a DomainBed sweep.")
    records, unfinished, restarted = [], [], []
    for file in files:
        lines, name = _lines(file), file.parent.name
        start = max((place for place in range(1, len(lines)) if lines[place].step <= lines[place - 1].step), default=0)
        if not (lines and file.with_name("done").is_file()):
            unfinished.append(name)
            continue
        if start:
            restarted.append(name)
        records.append(_record(file, lines[start:]))
    if not records:
        raise UserError(
            f"None of the {len(files)} runs in {folder} has finished: they lack the file `done`. Finish them."
        )
    for note in _notes(records, unfinished, restarted):
        for record in records:
            record.notes.append(note)
    return records


def _notes(records: list[Record], unfinished: list[str], restarted: list[str]) -> list[str]:
    notes = ["Trained by DomainBed's own code, and imported."]
    if unfinished:
        notes.append(f"Unfinished runs are left out, though DomainBed would count them: {_some(unfinished)}.")
    if restarted:
        notes.append(f"Of restarted runs only the last attempt counts, where DomainBed takes all: {_some(restarted)}.")
    by_method = grouped(records, lambda record: (record.dataset, record.method))
    if mixed := [
        method for (_, method), own in by_method.items() if len({json.dumps(_fixed(each)) for each in own}) > 1
    ]:
        notes.append(
            f"The runs of {listing(mixed)} have different arguments. DomainBed pools them; here they stay apart."
        )
    places = grouped(
        records, lambda r: (r.dataset, r.method, *r.targets, r.seed, r.config["draw"], json.dumps(_fixed(r)))
    )
    if twice := [record.run_id for own in places.values() for record in own[1:]]:
        notes.append(f"Some runs repeat another's trial and draw, and compete with it: {_some(twice)}.")
    return notes


def _some(folders: list[str]) -> str:
    return f"{len(folders)} ({listing(folders, 2)})"


def _fixed(record: Record) -> list[Any]:
    return [record.config[key] for key in ("arguments", "backbone", "train")]


def _lines(file: Path) -> list[_Line]:
    lines = []
    for number, text in enumerate(file.read_bytes().splitlines(), start=1):
        try:
            if text.strip():
                lines.append(_Line.model_validate(json.loads(text)))
        except (ValidationError, ValueError):  # a killed run leaves half a line
            log.warning("%s, line %d, is no checkpoint of DomainBed's, and is left out.", file, number)
    return lines


def _record(file: Path, lines: list[_Line]) -> Record:
    args, last = lines[0].args, lines[-1].model_dump()
    dataset, domains = _dataset(args.dataset, sum(key.endswith("_in_acc") for key in last))
    try:
        targets = [domains[number] for number in sorted(args.test_envs)]
        history = [_history_line(line, domains, targets) for line in lines]
        overrides = dict(json.loads(args.hparams or "{}"))
        out_accuracy = 100 * last[f"env{args.test_envs[0]}_out_acc"]
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"{file} lacks an accuracy or has odd arguments ({error!r}). Move that run away.") from None
    best = max(history, key=lambda line: line["val_accuracy"] or 0)  # a tie goes to the earliest
    fractions = args.model_dump(include={"holdout_fraction", "uda_holdout_fraction"})
    sources = [name for name in domains if name not in targets]
    return Record(
        status="done",
        run_id=file.parent.name,
        score_id="imported",
        dataset=dataset,
        method=args.algorithm,
        seed=args.trial_seed,
        sources=sources,
        targets=targets,
        domains=list(domains),
        classes=[],
        scores={"source_val": score_at(best), "last": score_at(history[-1])},
        target_out_accuracy=out_accuracy,
        history=history,
        config={
            "method": {"name": args.algorithm},
            "dataset": {"name": dataset, "path": None},
            "backbone": _backbone(lines[0].hparams),
            "train": {"epochs": None, "steps": lines[-1].step + 1, "eval_every": args.checkpoint_freq},
            "arguments": fractions | dict(sorted(overrides.items())),
            "eval": {"metric": "accuracy", "oracle": True},
            **{"recipe": "of DomainBed's code", "budget": "paper", "precision": "fp32", "draw": args.hparams_seed},
            **{"seed": args.trial_seed, "target": targets, "holdout": len(targets), "sources": sources},
        },
        provenance={
            "overrides": [],
            "code": {},
            "data": {},
            "split": DOMAINBED_SPLIT,
            "initial_weights_hash": None,
            "imported": True,
        },
    )


def _history_line(line: _Line, domains: list[str], targets: list[str]) -> Epoch:
    fields = line.model_dump()

    def percent(name: str, split: str) -> float:
        return 100 * fields[f"env{domains.index(name)}_{split}_acc"]

    return {
        "epoch": int(line.epoch) + 1,
        "step": line.step + 1,  # DomainBed numbers a step from 0, and dgbench counts those taken
        "train_loss": next((fields[name] for name in _LOSSES if name in fields), None),
        "val_accuracy": fmean(percent(name, "out") for name in domains if name not in targets),
        "target_accuracy": fmean(percent(name, "in") for name in targets),
        **{f"target_accuracy/{name}": percent(name, "in") for name in targets},
        "seconds": None,
    }


def _dataset(domainbed_name: str, count: int) -> tuple[str, list[str]]:
    """DomainBed records no names of domains, so those of another dataset are numbers."""
    for name, config in shipped_configs("dataset").items():
        about = config["dataset"].get("about", {})
        if about.get("domainbed_name") == domainbed_name and len(about["domainbed_order"]) == count:
            return name, about["domainbed_order"]
    return domainbed_name, [f"env{number}" for number in range(count)]


def _backbone(hparams: dict[str, Any]) -> dict[str, str]:
    if hparams.get("vit"):
        return {"name": "vit", "weights": "unrecorded"}
    if hparams.get("resnet50_augmix"):  # it overrules resnet18
        return {"name": "resnet50", "weights": "ram_in1k"}
    return {"name": "resnet18" if hparams.get("resnet18") else "resnet50", "weights": "tv_in1k"}
