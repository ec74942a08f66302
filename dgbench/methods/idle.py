"""Refuses a run in which a method would not act, and so would be plain training under another name."""

from dgbench.common.settings import MethodSettings
from dgbench.methods.base import Context, Method
from dgbench.models.objections import object_to_training
from dgbench.models.probe import Probe


def require_work(part: Method, own: MethodSettings, whole: MethodSettings, context: Context) -> None:
    """`own` are the settings of this part, and `whole` those of the method, which may be a combination."""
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
