"""All the data that the training loop can reach."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from dgbench.data.batches import Preprocessor
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices
from dgbench.data.sampling import batches_by_domain, shuffled_batches
from dgbench.data.transfer import to_device
from dgbench.methods import Batch, Method
from dgbench.settings import TrainSettings


@dataclass(frozen=True)
class Sources:
    train: ImageSet
    val: ImageSet
    preprocess: Preprocessor
    settings: TrainSettings

    def epoch_order(self, method: Method, random: Generator) -> list[Indices]:
        size = self.settings.batch_size
        if method.domains_per_batch is not None:
            return batches_by_domain(self.train.domains, size, method.domains_per_batch, random)
        return shuffled_batches(len(self.train), size, random)

    def batches(self, order: Sequence[Indices], random: Generator) -> Iterator[Batch]:
        device = self.preprocess.device
        for indices in order:
            yield Batch(
                images=self.preprocess(self.train.gather(indices), random),
                labels=to_device(self.train.labels[indices], device),
                domains=to_device(self.train.domains[indices], device),
            )
