"""Before a run trains: refuses it if its score could mean nothing, and says what a reader of that score must know."""

from collections.abc import Mapping

import numpy as np

from dgbench.common.errors import UserError, caution, listing
from dgbench.data.copies import Overlap
from dgbench.methods import Method
from dgbench.training.adapting import require_adaptable
from dgbench.training.assembly import Assembly
from dgbench.training.building import teacher_of
from dgbench.training.plan import Run
from dgbench.training.probing import anchor_of


def check_run(assembly: Assembly) -> None:
    """Raise if the run could not train or be scored."""
    run, sources, settings = assembly.run, assembly.sources, assembly.run.settings
    names = listing(run.sources)
    _require_keys_that_suit_the_task(run)
    if not len(sources.train):
        raise UserError(f"The sources ({names}) have no training images. Check the dataset's splits.")
    if not len(sources.val):
        raise UserError(
            f"The sources ({names}) leave no validation images. "
            f"Give each class two images or more, or raise dataset.limit."
        )
    for place, name in enumerate(run.sources):
        if place not in sources.train.domains and place not in sources.val.domains:
            raise UserError(f"The source {name} has no readable training images. Make it the target, or leave it out.")
    if run.targets:
        assembly.scorer.check_targets(assembly.target)
    run.task.check_images(sources.val, f"the validation images of {names}")
    anchor_of(run)
    if teacher := teacher_of(settings):
        teacher.head(run.classes)  # which fetches its weights, so that a fault shows before any run trains
    method = assembly.method_to_train
    if settings.train.lora_rank:
        _require_something_to_train(method)
    if settings.adapt:
        require_adaptable(method, settings.adapt)
    first = sources.epoch_order(method, np.random.default_rng(0))[0]
    if len(first) == 1 and not settings.is_probe:
        try:
            assembly.method(training=True).network(sources.preprocess(sources.train.gather(first)))
        except ValueError:
            raise UserError(
                "BatchNorm cannot train on a batch of one image whose features shrink to one pixel. "
                "Raise train.batch_size."
            ) from None


def give_cautions(assembly: Assembly) -> dict[str, int]:
    """Returns the record's counts, of the images and of the leaks among them."""
    run, sources, counts = assembly.run, assembly.sources, assembly.counts()
    run.data.require_use_of_keys(run.sources + run.targets)
    scored = {"validation": sources.val} | ({"held-out": assembly.target} if run.targets else {})
    run.task.check_training(sources.train, scored, run.label_names("test"), run.settings.train.data_share == 1)
    run.task.say_what_is_unscored(run.classes, run.domains(run.sources + run.targets))
    run.data.warn_of_losses(run.sources + run.targets)
    if skipped := counts.get("skipped"):
        caution(f"{skipped} unreadable images were skipped. `dgbench data check` names them.")
    return counts | {name: count for name, count in _count_leaks(run).items() if count}


def _require_keys_that_suit_the_task(run: Run) -> None:
    train, task = run.settings.train, run.task
    if train.probe_first:
        task.require_classes("train.probe_first", "Set train.probe_first=false.")
    if train.teacher != "none":
        task.require_classes("train.teacher", "Set another recipe.")
    if run.settings.augment.trivial and task.label_kind == "mask":
        raise UserError("augment.trivial would move an image away from its mask. Set augment.trivial=0.")
    by_class = {
        "class_weights=none": train.class_weights != "none",
        "balance=domain": train.balance in ("class", "both"),
        "images_per_class=0": train.images_per_class,
        "triplet=0": train.triplet,
    }
    for cure in (cure for cure, is_set in by_class.items() if is_set and task.label_kind != "class"):
        key = cure.partition("=")[0]
        raise UserError(f"train.{key} goes by each image's one class, which {task.title} lacks. Set train.{cure}.")
    if train.val_augmented and task.label_kind == "mask":
        raise UserError("Masks are scored as they are. Set train.val_augmented=false.")


def _require_something_to_train(method: Method) -> None:
    for name, members in method.parameter_sets().items():
        groups = [each["params"] if isinstance(each, Mapping) else [each] for each in members]
        if not any(parameter.requires_grad for group in groups for parameter in group):
            raise UserError(f"LoRA freezes all that this method's {name} step would train. Set train.lora_rank=0.")


def _count_leaks(run: Run) -> dict[str, int]:
    def tell(found: Overlap, what: str, advice: str = "`dgbench data check` lists the copies.") -> int:
        fate = "They stay in the score, as published." if run.data.is_published else "They are left out of the score."
        if found.count:
            caution(f"{found.count:,} of {len(found.among):,} {what}, such as {found.example}. {fate} {advice}")
        return found.count

    counts = {"val_copies": tell(run.leaks["val"].copies, "validation images are copies of training images")}
    if test := run.leaks.get("test"):
        counts["test_copies"] = tell(test.copies, "held-out images are copies of source images")
        counts["test_shared_groups"] = tell(
            test.shared_groups,
            "held-out images share their group with source images",
            "If equal names stand for different groups, put the domain's name in front of each.",
        )
    return counts | {f"{split}_left_out": len(places) for split, places in run.left_out.items()}
