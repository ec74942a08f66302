"""The amplitude mix of Xu et al., "A Fourier-based Framework for Domain Generalization", CVPR 2021."""

import torch
from torch import Tensor

from dgbench.common.devices import without_autocast
from dgbench.methods.base import ANY_LABELS, Batch, Method
from dgbench.methods.tensors import beside, per_channel
from dgbench.style.randomness import host_generator


class FourierMix(Method):
    """Adds to the batch a copy of each image, whose amplitude spectrum is blended with a partner's."""

    label_kinds = ANY_LABELS
    compares_images = True

    def before_step(self, batch: Batch) -> Batch:
        images, random = batch.images, host_generator()
        partners = beside(images, random.permutation(len(images)))
        shares = beside(images, random.random(len(images))).view(-1, 1, 1, 1)
        mean, std = per_channel(images, self.context.mean), per_channel(images, self.context.std)
        with without_autocast(images.device):
            mixed = (with_mixed_amplitudes(images * std + mean, partners, shares).clamp(0, 1) - mean) / std
        return batch.twice(mixed)


def with_mixed_amplitudes(pixels: Tensor, partners: Tensor, shares: Tensor) -> Tensor:
    """The phase, which holds the shapes, stays. `shares` are the partners'."""
    spectrum = torch.fft.rfft2(pixels)
    amplitude = spectrum.abs()
    return torch.fft.irfft2(
        torch.polar(amplitude.lerp(amplitude[partners], shares), spectrum.angle()), pixels.shape[2:]
    )
