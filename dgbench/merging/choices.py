"""Ways to choose an average of flat vectors of weights, by a judge that scores one on source validation."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

#: The higher the better. Later entries break ties.
Judge = Callable[[Tensor], tuple[float, ...]]
#: Calling it reads a member's weights, so that they are not all in memory at once.
Member = Callable[[], Tensor]


def uniform(members: Sequence[Member]) -> Tensor:
    total = members[0]()
    for member in members[1:]:
        total = total + member()
    return total / len(members)


def diwa(members: Sequence[Member], judge: Judge) -> tuple[Tensor, int]:
    """Ramé et al., "Diverse Weight Averaging for Out-of-Distribution Generalization", NeurIPS 2022.

    Its restricted form: from the best to the worst, a member joins unless the average gets worse.
    Also returns how many did.
    """
    alone = {member: judge(member()) for member in members}
    first, *others = sorted(members, key=alone.__getitem__, reverse=True)
    average, count, best = first(), 1, alone[first]
    for member in others:
        candidate = average.lerp(member(), 1 / (count + 1))
        if (score := judge(candidate)) >= best:
            average, count, best = candidate, count + 1, score
    return average, count


def wise(initial: Tensor, trained: Tensor, judge: Judge) -> tuple[Tensor, float]:
    """Wortsman et al., "Robust Fine-Tuning of Zero-Shot Models", CVPR 2022. Also returns the trained weights' share."""
    middle_first = sorted(range(11), key=lambda tenths: abs(tenths - 5))  # so that a tie goes to an even blend
    share = max(middle_first, key=lambda tenths: judge(torch.lerp(initial, trained, tenths / 10))) / 10
    return torch.lerp(initial, trained, share), share
