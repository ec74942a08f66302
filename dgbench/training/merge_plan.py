"""Which runs are merged, and the run that results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_value
from dgbench.common.validation import validated_value
from dgbench.reports.choice import as_chosen
from dgbench.reports.records import flat, grouped
from dgbench.runs.record import Record
from dgbench.training.plan import Run

How = Literal["diwa", "uniform", "wise"]


@dataclass(frozen=True)
class MergedRun(Run):
    """It has the settings of its first member, under which BatchNorm and ConstStyle measure their statistics anew."""

    members: Sequence[Run]
    how: How

    def __str__(self) -> str:
        return f"{self.how} of {super().__str__()}"

    @cached_property
    def id(self) -> str:
        trainings = [(run.id, (each := run.folder.read_training()) and each.weights_hash) for run in self.members]
        return hash_value([self.how, trainings])[:16]

    def new_record(self) -> Record:
        configs = [flat(run.settings.as_config()) for run in self.members]
        varied = [key for key in configs[0] if any(each.get(key) != configs[0][key] for each in configs)]
        record = as_chosen(super().new_record(), varied)
        record.config["merge"] = self.how
        record.provenance |= {
            "members": [run.id for run in self.members],
            "merged_values": {key: _distinct(each.get(key) for each in configs) for key in self._swept(varied)},
            "changed": [*self.settings.changed, "merge"],
        }
        return record

    def _swept(self, varied: Sequence[str]) -> list[str]:
        """Those that the command varied. What follows from them, as a draw's rate does, may differ between seeds."""
        given = {key.lstrip("+") for run in self.members for key in run.settings.swept}
        return [key for key in varied if key in given or key.removesuffix(".name") in given] or list(varied)


def _distinct(values: Iterable[Any]) -> list[Any]:
    ordered = sorted(values, key=lambda value: (value, "") if isinstance(value, int | float) else (0, str(value)))
    return [value for value, _ in groupby(ordered)]


def plan_merges(runs: Sequence[Run], way: object) -> list[MergedRun]:
    """Runs go together if they start from the same weights, and have the same data and method."""
    how: How = validated_value(How, way, "how")
    for run in runs:
        if run.settings.is_probe or run.settings.train.lora_rank:
            raise UserError("Merging averages whole networks, and not probes or LoRA. Set recipe=finetune_vit.")
        if how == "wise" and not run.settings.train.probe_first:
            raise UserError("how=wise goes back towards a network with a fitted head. Set train.probe_first=true.")
    groups = [[run] for run in runs] if how == "wise" else list(grouped(runs, _what_members_share).values())
    if how != "wise" and any(len(group) < 2 for group in groups):
        raise UserError(
            f"how={how} averages several runs of one seed and network. Sweep a key, as in train.lr=1e-5,3e-5,5e-5."
        )
    return [_merged(sorted(group, key=lambda run: run.id), how) for group in groups]


def _what_members_share(run: Run) -> str:
    settings = run.settings
    frozen = [settings.train.backbone_lr_scale == 0, settings.train.freeze_bn]
    start = [settings.seed, settings.train.probe_first, frozen, settings.backbone.model_dump(mode="json")]
    test_time = [settings.method.options[name] for name in settings.method.test_time]
    scored = [run.sources, run.targets, test_time, settings.model_dump(mode="json", include={"dataset", "adapt"})]
    # Options that shape the network, such as positions, are lists, names or counts. A rate or a weight is a float.
    shape = {name: value for name, value in settings.method.options.items() if not isinstance(value, float)}
    return hash_value([start, scored, settings.method.name, shape, settings.eval.metric, settings.precision])


def _merged(members: Sequence[Run], how: How) -> MergedRun:
    first = members[0]
    changes = {"eval": first.settings.eval.model_copy(update={"oracle": False}), "swept": ()}
    return MergedRun(
        first.settings.model_copy(update=changes), first.data, first.sources, first.targets, first.weights, members, how
    )
