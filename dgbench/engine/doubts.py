"""Says, before a run trains, where its score would not mean what its heading says."""

from dgbench.cautions import caution
from dgbench.data import leaks
from dgbench.engine.assembly import Assembly
from dgbench.errors import listing
from dgbench.models.hub import published
from dgbench.models.weights import IMAGENET, TIMM_BACKBONE, is_file
from dgbench.settings import Settings

#: Below this share, validation images that repeat training images hardly move the choice of an epoch.
_HARMLESS_SHARE_OF_VALIDATION = 0.05


def raise_doubts(assembly: Assembly) -> dict[str, int]:
    """Gives a caution for each. Returns the leaks that it found, for a record's counts."""
    _check_classes(assembly)
    _check_normalisation(assembly.run.settings)
    assembly.run.data.warn_of_losses([*assembly.run.sources, *assembly.run.targets])
    if skipped := assembly.counts().get("skipped"):
        caution(f"{skipped} unreadable images were skipped. `dgbench data check` names them.")
    counts = {"val_copies": _check_validation(assembly)}
    if assembly.run.targets:
        counts |= {"test_copies": _check_target_images(assembly), "test_shared_groups": _check_target_groups(assembly)}
    return {name: count for name, count in counts.items() if count}


def _check_classes(assembly: Assembly) -> None:
    run = assembly.run
    if run.unseen_classes:
        caution(
            f"No source has the class {listing(run.unseen_classes)}, so those held-out images count as errors. "
            "Check its spelling, or remove those images."
        )
    if run.is_retrieval or run.settings.train.data_share < 1:
        return  # a person may be left out, and a share was asked for
    trained = set(assembly.sources.train.labels.tolist())
    if untrained := [name for label, name in enumerate(run.classes) if label not in trained]:
        caution(
            f"No training image has the class {listing(untrained)}, so all its images count as errors. "
            "If it is a folder of unlabelled images, sort them into classes or move them out of the dataset."
        )


def _check_normalisation(settings: Settings) -> None:
    backbone = settings.backbone
    is_given = any(word.lstrip("+").startswith("backbone.mean=") for word in settings.overrides)
    is_assumed = is_file(backbone.weights) and list(backbone.mean) == IMAGENET["mean"] and not is_given
    if is_assumed and backbone.import_path == TIMM_BACKBONE:
        usual = published(backbone.name, None, settings.cache_dir)
        if {"mean": usual.mean, "std": usual.std} != IMAGENET:
            caution(
                f"A weights file does not say how its images were normalised, so ImageNet's values are used. timm's "
                f"{backbone.name} has the mean {usual.mean} and the deviation {usual.std}. Give the file's own in "
                "backbone.mean and backbone.std."
            )


def _check_validation(assembly: Assembly) -> int:
    found = leaks.copies(assembly.run.data, assembly.sources.val, [assembly.sources.train])
    if found.count > _HARMLESS_SHARE_OF_VALIDATION * found.total:
        caution(
            f"{found.count:,} of {found.total:,} validation images are copies of training images, such as "
            f"{found.example}. So validation is too high, and may select the wrong epoch. Remove the copies, "
            "which `dgbench data check` lists."
        )
    return found.count


def _check_target_images(assembly: Assembly) -> int:
    found = leaks.copies(assembly.run.data, assembly.target, [assembly.sources.train, assembly.sources.val])
    if found.count:
        caution(
            f"{found.count:,} of {found.total:,} held-out images are copies of source images, such as "
            f"{found.example}. For those, the score is not on unseen data. Remove the copies, which "
            "`dgbench data check` lists."
        )
    return found.count


def _check_target_groups(assembly: Assembly) -> int:
    found = leaks.shared_groups(assembly.target, [assembly.sources.train, assembly.sources.val])
    if found.count:
        caution(
            f"{found.count:,} of {found.total:,} held-out images share their group with source images, such as "
            f"{found.example}. So the model has seen those groups. Keep each group in one domain; or, if equal "
            "names stand for different groups, put the domain into the names."
        )
    return found.count
