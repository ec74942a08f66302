"""Training as research code usually has it: textbook layers, a per-image PIL DataLoader, NCHW and fp32.

It gets what a competent user would give it: a loader worker per core, pinned memory and cuDNN's autotuning.
"""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from dgbench.common.settings import Settings
from dgbench.data.augment import ZOOM
from dgbench.data.cache import cores
from dgbench.data.image_set import ImageSet
from dgbench.methods import Method
from dgbench.style import ConstStyle, StyleLayer, textbook

_MOST_WORKERS = 16


class ConventionalTrainer:
    def __init__(self, method: Method, settings: Settings, device: torch.device) -> None:
        """`method` must have been built without Winograd's convolutions. It is changed in place."""
        for layer in method.modules():
            if isinstance(layer, StyleLayer):
                layer.__class__ = getattr(textbook, type(layer).__name__)
            if isinstance(layer, ConstStyle):
                layer.solver = "sklearn"
        self.device = device
        self.network = method.network.train().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        train = settings.train
        self.optimiser = torch.optim.SGD(
            self.network.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay
        )

    def step(self, images: Tensor, labels: Tensor) -> float:
        images, labels = images.to(self.device, non_blocking=True), labels.to(self.device, non_blocking=True)
        loss = F.cross_entropy(self.network(images), labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        return loss.item()


def load_batches(
    images: ImageSet, order: Sequence[Sequence[int]], settings: Settings, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Decodes and augments each image anew, in worker processes."""
    return iter(
        DataLoader(
            _Files(images, settings),
            batch_sampler=[list(batch) for batch in order],
            num_workers=min(_MOST_WORKERS, cores()),
            pin_memory=device.type == "cuda",
        )
    )


class _Files(Dataset[tuple[Tensor, int]]):
    def __init__(self, images: ImageSet, settings: Settings) -> None:
        self.files = [member.images for member in images.members]
        self.samples = list(zip(images.domains.tolist(), images.rows.tolist(), images.labels.tolist(), strict=True))
        size, augment = settings.dataset.size, settings.augment
        zoom = transforms.Compose([transforms.Resize([round(ZOOM * s) for s in size]), transforms.RandomCrop(size)])
        self.transform = transforms.Compose(
            [
                transforms.RandomChoice([zoom, transforms.Resize(size)], [augment.zoom_crop, 1 - augment.zoom_crop]),
                transforms.RandomHorizontalFlip(augment.flip),
                transforms.ToTensor(),
                transforms.Normalize(settings.backbone.mean, settings.backbone.std),
            ]
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        domain, row, label = self.samples[index]
        image: Image.Image = self.files[domain].open(row)
        return self.transform(image), label
