"""SagNet: Nam et al., "Reducing Domain Gap by Reducing Style Bias", CVPR 2021."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from dgbench.methods.base import Batch, Context, Method, Optimisers
from dgbench.methods.split import Split
from dgbench.methods.tensors import beside
from dgbench.models.network import Network, Outputs
from dgbench.style import restyle
from dgbench.style.randomness import host_generator

_EPS = 1e-5
_MAX_ADVERSARIAL_NORM = 0.1
_NORMS = (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


class SagNet(Method):
    """The network learns from content under random styles, and its first half learns to defeat a branch that
    classifies by style alone.
    """

    compares_images = True

    def __init__(self, context: Context, position: int | str, weight: float, dropout: float) -> None:
        super().__init__(context)
        self.split = Split(self.network, position)
        self.style_network = context.new_network(context.classes)
        self.style_split = Split(self.style_network, position)
        self.style_split.drop_front()
        self.weight = weight
        self.dropout = nn.Dropout(dropout)

    def parameter_sets(self) -> dict[str, Iterable[nn.Parameter]]:
        front = list(self.split.front_modules())
        affine = [each for module in front if isinstance(module, _NORMS) for each in module.parameters(recurse=False)]
        biases = [each for module in front for name, each in module.named_parameters(recurse=False) if name == "bias"]
        return {
            "style": self.style_network.parameters(),
            # Given whole convolutions, the adversary would wipe out the content along with the style.
            "adversary": affine or biases,
            "main": self.network.parameters(),
        }

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        maps, count, random = self.split.front(batch.images), len(batch.images), host_generator()
        content = style = maps
        if maps.shape[2] * maps.shape[3] > 1:  # one location has no style
            content = blend_styles(maps, beside(maps, random.permutation(count)), beside(maps, random.random(count)))
            style = swap_contents(maps, beside(maps, random.permutation(count)))
        by_content = self._classify(self.network, self.split.back(content))
        by_style = self._classify(self.style_network, self.style_split.back(style))
        losses = {
            "style": self.image_losses(by_style, batch.labels).mean(),
            "adversary": -self.weight * (by_style.logits.float().softmax(1) + _EPS).log().mean(),
            "main": self.image_losses(by_content, batch.labels).mean(),
        }
        optimisers.step_together(losses, max_norms={"adversary": _MAX_ADVERSARIAL_NORM})
        return losses["main"]

    def _classify(self, network: Network, features: Tensor) -> Outputs:
        embedding = network.neck(features)
        return Outputs(features, embedding, network.head(self.dropout(embedding)))


def blend_styles(maps: Tensor, partners: Tensor, own_share: Tensor) -> Tensor:
    """Each image's content, under a blend of its mean and variance with its partner's."""

    def blend(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        variance, share = std.square(), own_share[:, None].to(mean.dtype)
        return mean[partners].lerp(mean, share), variance[partners].lerp(variance, share).sqrt()

    return restyle(maps, blend, eps=_EPS)


def swap_contents(maps: Tensor, partners: Tensor) -> Tensor:
    """Each image's style, on its partner's content. Only the style has a gradient."""
    variance, mean = torch.var_mean(maps.float(), (2, 3), keepdim=True)
    std = (variance + _EPS).sqrt()
    return torch.addcmul(mean, ((maps - mean) / std).detach()[partners], std).to(maps.dtype)
