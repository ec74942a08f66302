"""JiGen: Carlucci et al., "Domain Generalization by Solving Jigsaw Puzzles", CVPR 2019."""

import itertools
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.methods.base import Batch, Context, Method
from dgbench.methods.tensors import beside, per_channel
from dgbench.style.randomness import host_generator

GRID = 3
TILES = GRID * GRID
MAX_PERMUTATIONS = 1000
_LUMA = (0.299, 0.587, 0.114)


class JiGen(Method):
    """Shuffles some images' tiles, and has a second head name the order."""

    def __init__(
        self, context: Context, permutations: int, intact: float, grey: float, weight: float, classify_shuffled: bool
    ) -> None:
        if permutations > MAX_PERMUTATIONS:
            raise UserError(f"method.permutations={permutations} is too many. Choose at most {MAX_PERMUTATIONS}.")
        super().__init__(context)
        self.orders = distant_orders(permutations)
        self.order_head = nn.Linear(self.network.feature_width, len(self.orders))
        self.intact = intact
        self.grey = grey
        self.weight = weight
        self.classify_shuffled = classify_shuffled

    def loss(self, batch: Batch) -> Tensor:
        count, random = len(batch.images), host_generator()
        chosen = random.integers(len(self.orders), size=count) * (random.random(count) >= self.intact)
        greyed = random.random((count, TILES)) < self.grey
        outputs = self.network.outputs(self.puzzles(batch.images, self.orders[chosen], greyed))
        counted = (chosen == 0) | self.classify_shuffled
        shares = beside(batch.images, counted / max(counted.sum(), 1))
        order_loss = F.cross_entropy(self.order_head(outputs.features), beside(batch.images, chosen))
        return (self.image_losses(outputs, batch.labels) * shares).sum() + self.weight * order_loss

    def puzzles(self, images: Tensor, orders: np.ndarray, greyed: np.ndarray) -> Tensor:
        """Per image, place i gets tile `orders[i]`, in grey if `greyed[i]`. Pixels that fill no tile stay."""
        count, channels, height, width = images.shape
        tall, wide = height // GRID, width // GRID
        board = images[:, :, : GRID * tall, : GRID * wide]
        tiles = board.reshape(count, channels, GRID, tall, GRID, wide).permute(0, 2, 4, 1, 3, 5).flatten(1, 2)
        tiles = tiles[torch.arange(count, device=images.device)[:, None], beside(images, orders)]
        mean, std = per_channel(images, self.context.mean), per_channel(images, self.context.std)
        luma = ((tiles * std + mean) * per_channel(images, _LUMA)).sum(2, keepdim=True)
        tiles = torch.where(beside(images, greyed).view(count, TILES, 1, 1, 1), (luma - mean) / std, tiles)
        result = images.clone()
        result[:, :, : GRID * tall, : GRID * wide] = (
            tiles.unflatten(1, (GRID, GRID)).permute(0, 3, 1, 4, 2, 5).reshape(board.shape)
        )
        return result


@cache
def distant_orders(count: int) -> np.ndarray:
    """The identity, then `count` permutations, each as far in Hamming distance as possible from its nearest
    predecessor, and then from all of them together.
    """
    every = itertools.chain.from_iterable(itertools.permutations(range(TILES)))
    candidates = np.fromiter(every, np.int8).reshape(-1, TILES).T.copy()
    nearest, total = np.full(candidates.shape[1], TILES), np.zeros(candidates.shape[1], np.int64)
    chosen = [0]
    for _ in range(count):
        distances = (candidates != candidates[:, chosen[-1], None]).sum(0, dtype=np.int8)
        nearest, total = np.minimum(nearest, distances), total + distances
        chosen.append(int(np.where(nearest == nearest.max(), total, -1).argmax()))
    return candidates.T[chosen].astype(np.int64)
