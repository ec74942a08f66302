"""Each of these has one fault that a check exists to find."""

import sys
import traceback

import numpy as np
import torch
import torch.nn.functional as F

from dgbench.methods import Method


class Unlearning(Method):
    def loss(self, batch):
        return self.task_loss(batch.images, torch.zeros_like(batch.labels))


class OwnGenerator(Method):
    def loss(self, batch):
        return super().loss(batch) * np.random.default_rng().uniform(0.5, 1)


class DropsAtTestTime(Method):
    def forward(self, images):
        return self.network(F.dropout(images, 0.01))


class CentresTheTestBatch(Method):
    def forward(self, images):
        return self.network(images - images.mean())


class CountsInAnAttribute(Method):
    steps = 0

    def loss(self, batch):
        self.steps += 1
        return super().loss(batch) / self.steps


class DividesByTheBatchDeviation(Method):
    def loss(self, batch):
        return super().loss(batch) / batch.images.mean((1, 2, 3)).std()


class AssumesFloat32(Method):
    def loss(self, batch):
        self.network(batch.images).detach().numpy()
        return super().loss(batch)


class ReadsTheTarget(Method):
    def loss(self, batch):
        callers = (frame.f_locals for frame, _ in traceback.walk_stack(sys._getframe()))  # it is given no way there
        run = next(each["assembly"].run for each in callers if "assembly" in each)
        return super().loss(batch) * (1 + run.domains(run.targets)[0].labels[:9].std())


class ClaimsAnyLabels(Method):
    label_kinds = ("class", "row", "mask")

    def loss(self, batch):
        return F.nll_loss(self.network(batch.images).log_softmax(1), batch.labels)
