"""L2A-OT: Zhou et al., "Learning to Generate Novel Domains for Domain Generalization", ECCV 2020.

It has no official code. docs/methods.md says which details are inferred.
"""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.devices import without_autocast
from dgbench.methods.base import Batch, Context, Method, Optimisers
from dgbench.methods.tensors import mean_weights, membership, per_channel

_SINKHORN_ITERATIONS = 10  # with costs of at most 2 and a regulariser of 1, each gains about a digit


class L2AOT(Method):
    """A generator moves each source to a novel domain, far from it and from the others, keeping the class."""

    compares_domains = True

    def __init__(
        self, context: Context, warmup: float, cycle_weight: float, generator_lr: float, width: int, blocks: int
    ) -> None:
        super().__init__(context)
        # Kept apart, since a combination may lengthen warmup_epochs.
        self.generates_from = self.warmup_epochs = max(1, round(warmup * context.epochs))
        self.class_judge = context.new_network(context.classes).requires_grad_(False)
        self.domain_judge = context.new_network(context.domains)
        self.generator = Generator(2 * context.domains, width, blocks)
        self.cycle_weight = cycle_weight
        self.generator_lr = generator_lr
        self.generating = False

    def parameter_sets(self) -> dict[str, Iterable[nn.Parameter]]:
        return {"main": self.network.parameters(), "domain": self.domain_judge.parameters()}

    def own_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"generator": torch.optim.Adam(self.generator.parameters(), self.generator_lr, betas=(0.5, 0.999))}

    def begin_epoch(self, epoch: int) -> None:
        if epoch == self.generates_from:
            # Not strict, since the judge has none of the layers that a combination attaches.
            self.class_judge.load_state_dict(self.network.state_dict(), strict=False)
        self.generating = epoch >= self.generates_from
        self.class_judge.eval()
        self.domain_judge.train(not self.generating)

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        if not self.generating:
            optimisers.step(F.cross_entropy(self.domain_judge(batch.images), batch.domains), "domain")
            return super().update(batch, optimisers)
        novel = self.translate(batch.images, batch.domains + self.context.domains)
        optimisers.step(self.generator_loss(batch, novel), "generator")
        loss = (self.loss(batch) + self.task_loss(novel.detach(), batch.labels)) / 2
        optimisers.step(loss)
        return loss

    def translate(self, images: Tensor, domains: Tensor) -> Tensor:
        """Normalised images in `domains`: the sources, then one novel domain for each."""
        mean, std = per_channel(images, self.context.mean), per_channel(images, self.context.std)
        generated = self.generator(2 * (images * std + mean) - 1, domains)
        return ((generated + 1) / 2 - mean) / std

    def generator_loss(self, batch: Batch, novel: Tensor) -> Tensor:
        misclassified = F.cross_entropy(self.class_judge(novel), batch.labels, reduction="none")
        cycle_error = (self.translate(novel, batch.domains) - batch.images).abs().mean((1, 2, 3))
        with torch.no_grad():
            real_features = self.domain_judge.backbone(batch.images)
        novel_features = self.domain_judge.backbone(novel)
        with without_autocast(novel.device):
            domains = mean_weights(batch.domains, self.context.domains)
            first, second = torch.triu_indices(len(domains), len(domains), device=novel.device)
            novelty = transport_costs(real_features, novel_features, domains, domains).sum()
            diversity = transport_costs(novel_features, novel_features, domains[first], domains[second]).mean()
            return (domains @ (misclassified + self.cycle_weight * cycle_error)).sum() - novelty - diversity


def transport_costs(here: Tensor, there: Tensor, supplies: Tensor, demands: Tensor) -> Tensor:
    """For each row of `supplies` and `demands`, the cosine cost of Sinkhorn's plan; 0 if either is empty."""
    costs = 1 - F.normalize(here.float()) @ F.normalize(there.float()).T
    kernel, columns = (-costs).exp(), demands
    for _ in range(_SINKHORN_ITERATIONS):
        rows = supplies / (columns @ kernel.T).clamp(min=1e-6)
        columns = demands / (rows @ kernel).clamp(min=1e-6)
    return (rows @ (kernel * costs) * columns).sum(1)


class Generator(nn.Module):
    """From images in [-1, 1] and a wanted domain for each, to images in [-1, 1]."""

    def __init__(self, domains: int, width: int, blocks: int) -> None:
        super().__init__()
        self.domains = domains
        self.layers = nn.Sequential(
            *_normalised(nn.Conv2d(3 + domains, width, 7, padding=3, bias=False)),
            *_normalised(nn.Conv2d(width, 2 * width, 4, stride=2, padding=1, bias=False)),
            *_normalised(nn.Conv2d(2 * width, 4 * width, 4, stride=2, padding=1, bias=False)),
            *(Residual(4 * width) for _ in range(blocks)),
            *_normalised(nn.ConvTranspose2d(4 * width, 2 * width, 4, stride=2, padding=1, bias=False)),
            *_normalised(nn.ConvTranspose2d(2 * width, width, 4, stride=2, padding=1, bias=False)),
            nn.Conv2d(width, 3, 7, padding=3, bias=False),
            nn.Tanh(),
        )

    def forward(self, images: Tensor, domains: Tensor) -> Tensor:
        height, width = images.shape[2:]
        wanted = membership(domains, self.domains).T[:, :, None, None].expand(-1, -1, height, width)
        # Two halvings and two doublings give back only sides that are multiples of four.
        padded = F.pad(torch.cat([images, wanted], dim=1), (0, -width % 4, 0, -height % 4))
        return self.layers(padded)[:, :, :height, :width]


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (_normalised(nn.Conv2d(width, width, 3, padding=1, bias=False)) for _ in range(2))
        self.layers = nn.Sequential(*first, *second[:-1])

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


def _normalised(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.InstanceNorm2d(convolution.out_channels, affine=True), nn.ReLU()]
