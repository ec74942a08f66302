"""Builds a method, or several as one: at most one objective, and add-ons that insert layers or change the batch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from inspect import Signature, signature
from typing import Any

from dgbench.common.errors import UserError, listing, object_to_training, objections_waived
from dgbench.common.plugins import locate
from dgbench.common.settings import MethodSettings
from dgbench.methods.base import ANY_LABELS, Batch, Context, Method
from dgbench.methods.distillation import Distillation
from dgbench.methods.stepping import Stepper
from dgbench.models.clip import Teacher
from dgbench.models.network import Probe
from dgbench.tasks import Task

_DEFINE_THE_OBJECTIVE = ("forward", "embed", "image_losses", "task_loss", "loss", "update", "parameter_sets")
_NOT_TEXT = {"float": "a number", "int": "a whole number", "bool": "true or false"}


def build_method(
    settings: MethodSettings, context: Context, *, training: bool, teacher: Teacher | None = None
) -> Method:
    """One that is not for `training` is for a run that has trained, and so meets no objection."""
    with objections_waived(not training):
        return _build(settings, context, training, teacher)


def _build(settings: MethodSettings, context: Context, training: bool, teacher: Teacher | None) -> Method:
    """The objective is built first, so that add-ons reach only the network that it predicts with."""
    for part in unsuited_parts(settings, context.task):
        object_to_training(
            f"{part.display_name or part.name} does not suit {context.task.title}. Set another method, such as erm, "
            "csu, conststyle or mixup. A method of your own says what it suits in label_kinds."
        )
    objectives = [part for part in settings.members if _is_objective(_class_of(part))]
    if len(rivals := [part.name for part in objectives] + ["train.teacher"] * bool(teacher)) > 1:
        raise UserError(
            f"{' and '.join(rivals)} each define the training objective, so they cannot "
            "be combined. Keep one, and add methods that only insert layers or change the images."
        )
    steppers = [part.name for part in settings.members if issubclass(_class_of(part), Stepper)]
    if steppers and objectives and _class_of(objectives[0]).update is not Method.update:
        raise UserError(
            f"{steppers[0]} takes its step on one loss, but {objectives[0].name} takes steps of its own. Leave one out."
        )
    members = objectives + [part for part in settings.members if part not in objectives]
    if teacher:
        method: Method = Distillation(context, teacher)
    else:
        method = _construct(members[0], context, members[0].arguments(training=training))
    for part in members if teacher else members[1:]:
        add_on = _construct(
            part, replace(context, new_network=lambda _: method.network), part.arguments(training=training)
        )
        # A plain attribute and no child, or the state dict would hold the network twice.
        vars(add_on)["network"] = add_on._modules.pop("network")
        method.add_ons.append(add_on)
    for built, own in zip(method.parts[-len(members) :], members, strict=True):
        _require_work(built, own, settings, context)
    _agree(method.parts)
    if context.epochs <= method.warmup_epochs:
        raise UserError(
            f"This run ends in epoch {context.epochs}, so {settings.name} would never leave its warm-up. "
            f"Set train.epochs={method.warmup_epochs + 1} or more."
        )
    return method


def _class_of(settings: MethodSettings) -> type[Method]:
    found = locate(settings.import_path)
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise UserError(
            f"_target_ is {settings.import_path}, which is no method. Derive it from dgbench.methods.Method."
        )
    return found


def _is_objective(kind: type[Method]) -> bool:
    return any(getattr(kind, name) is not getattr(Method, name) for name in _DEFINE_THE_OBJECTIVE)


def unsuited_parts(settings: MethodSettings, task: Task) -> list[MethodSettings]:
    return [part for part in settings.members if task.label_kind not in _label_kinds(_class_of(part))]


def _label_kinds(kind: type[Method]) -> Sequence[str]:
    """A loss that was written for classes would often run on other labels too, and learn nonsense."""
    sees_labels = _is_objective(kind) or kind.before_step is not Method.before_step
    return vars(kind).get("label_kinds", ("class",) if sees_labels else ANY_LABELS)


def _construct(settings: MethodSettings, context: Context, arguments: Mapping[str, Any]) -> Method:
    kind = _class_of(settings)
    takes = signature(kind)
    try:
        takes.bind(context, **arguments)
    except TypeError as error:
        raise UserError(
            f"{settings.import_path} does not take the options of {settings.name}, {listing(arguments, 20)} ({error}). "
            "Its __init__ must take the context, and then each option of the YAML file by name."
        ) from None
    _refuse_text_for_numbers(settings, takes, arguments)
    return kind(context, **arguments)


def _refuse_text_for_numbers(settings: MethodSettings, takes: Signature, arguments: Mapping[str, Any]) -> None:
    """A mistyped value of an undeclared option would fail in training, or as a flag count as true."""
    for name, parameter in takes.parameters.items():
        annotation = getattr(parameter.annotation, "__name__", str(parameter.annotation))  # it may be postponed
        if (wanted := _NOT_TEXT.get(annotation)) and isinstance(arguments.get(name), str):
            raise UserError(f"{settings.name}'s option {name} is the text {arguments[name]!r}. Give {wanted}.")


def _agree(parts: Sequence[Method]) -> None:
    """The loop asks the first part only."""
    samplings = {part.domains_per_batch for part in parts} - {None}
    if len(samplings) > 1:
        raise UserError("These methods need different numbers of domains in a batch. Leave one of them out.")
    parts[0].domains_per_batch = next(iter(samplings), None)
    parts[0].warmup_epochs = max(part.warmup_epochs for part in parts)
    parts[0].warmup_steps = max(part.warmup_steps for part in parts)


def through_all_parts(method: Method, batch: Batch) -> Batch:
    """The batch that the step trains on, after each part has seen it."""
    for part in method.parts:
        changed = part.before_step(batch)
        # One that was made from the three tensors has lost its step.
        batch = changed if changed.step == batch.step else replace(changed, step=batch.step)
    return batch


def _require_work(part: Method, own: MethodSettings, whole: MethodSettings, context: Context) -> None:
    """Else it would be plain training under another name.

    `own` are the settings of this part, and `whole` those of the method, which may be a combination.
    """
    name = own.display_name or own.name
    if part.compares_domains and context.domains < 2:
        object_to_training(
            f"{name} compares source domains, but this run has one. Hold out fewer with target or holdout, "
            "name more in sources, or set another method, such as erm."
        )
    if part.shapes_features and not _features_can_change(part):
        object_to_training(
            f"{name} acts on the backbone's features, which are frozen. Set train.backbone_lr_scale above 0."
        )
    start = own.options.get(part.starts_with or "")
    # DomainBed's own search draws some schedules that outlast the run, and its table counts them.
    if start is not None and 0 < context.steps <= start and not whole.is_published_draw:
        key = f"method.{own.name}.{part.starts_with}" if whole.parts else f"method.{part.starts_with}"
        object_to_training(
            f"{name} starts to act in full after {key}={start} steps, but this run takes {context.steps}. "
            f"Lower {key}, or train for longer."
        )


def _features_can_change(method: Method) -> bool:
    network = method.network
    weights = list(network.backbone.parameters())
    # A probe offers its logits as features.
    return isinstance(network, Probe) or not weights or any(each.requires_grad for each in weights)
