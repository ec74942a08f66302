"""Before a run trains: refuses it if its score could mean nothing, and says what a reader of that score must know."""

from dgbench.common.errors import UserError, caution, listing
from dgbench.common.settings import Settings
from dgbench.data.copies import Overlap
from dgbench.models.hub import published
from dgbench.models.weights import IMAGENET, TIMM_BACKBONE, is_file
from dgbench.training.assembly import Assembly
from dgbench.training.plan import Run


def raise_doubts(assembly: Assembly) -> dict[str, int]:
    """Returns the leaks that it found, for a record's counts."""
    run = assembly.run
    _require_normalisation(run.settings)
    run.data.require_use_of_keys(run.sources + run.targets)
    if not run.is_retrieval:
        _check_classes(assembly)
    run.data.warn_of_losses(run.sources + run.targets)
    if skipped := assembly.counts().get("skipped"):
        caution(f"{skipped} unreadable images were skipped. `dgbench data check` names them.")
    return {name: count for name, count in _count_leaks(run).items() if count}


def _check_classes(assembly: Assembly) -> None:
    run = assembly.run
    trained = set(assembly.sources.train.labels.tolist())
    untrained = [name for label, name in enumerate(run.classes) if label not in trained]
    for what, images in (("validation", assembly.sources.val), ("held-out", run.targets and assembly.target)):
        if images and trained.isdisjoint(images.labels.tolist()):
            raise UserError(
                f"No {what} image is of a class that any training image has, but only of "
                f"{listing(untrained + run.unseen_classes)}. If those images are unlabelled, sort them into classes "
                "or move them out of the dataset."
            )
    if run.unseen_classes:
        caution(
            f"No source has the class {listing(run.unseen_classes)}, so those held-out images count as errors. "
            "Check its spelling, or remove those images."
        )
    if untrained and run.settings.train.data_share == 1:  # a share that was asked for may lack a class
        caution(
            f"No training image has the class {listing(untrained)}, so all its images count as errors. "
            "If it is a folder of unlabelled images, sort them into classes or move them out of the dataset."
        )


def _require_normalisation(settings: Settings) -> None:
    backbone = settings.backbone
    is_given = any(word.lstrip("+").startswith("backbone.mean=") for word in settings.overrides)
    is_assumed = is_file(backbone.weights) and list(backbone.mean) == IMAGENET["mean"] and not is_given
    if is_assumed and backbone.import_path == TIMM_BACKBONE:
        usual = published(backbone.name, None, settings.cache_dir)
        if {"mean": usual.mean, "std": usual.std} != IMAGENET:
            raise UserError(
                f"A weights file does not say how its images were normalised, and {backbone.name} is trained in "
                f"several ways. Set backbone.mean and backbone.std in the command: timm's usual ones are "
                f"{usual.mean} and {usual.std}, and ImageNet's are {IMAGENET['mean']} and {IMAGENET['std']}."
            )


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
