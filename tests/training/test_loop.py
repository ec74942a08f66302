import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from dgbench.common.errors import UserError
from dgbench.training.assembly import Assembly
from dgbench.training.seeds import reseed
from tests.support.methods import batch_of, build, plain_sgd
from tests.support.settings import run_for


def test_the_loop_equals_plain_pytorch_under_the_papers_optimiser(dgbench, small):
    command = [*small, "method=erm", "train.optimizer=sgd", "train.weight_decay=0.0005", "train.schedule_per=epoch"]
    dgbench.train(*command)
    assembly = Assembly(run_for(*command))
    method, sources = assembly.method(training=True), assembly.sources
    optimiser = torch.optim.SGD(method.parameters(), lr=0.005, momentum=0.9, weight_decay=0.0005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=3)
    for epoch in range(3):
        random = reseed(0, epoch)
        for batch in sources.batches(sources.epoch_order(method, random), random):
            optimiser.zero_grad()
            F.cross_entropy(method.network(batch.images), batch.labels).backward()
            optimiser.step()
        schedule.step()
    torch.testing.assert_close(load_file(dgbench.file("last.safetensors")), dict(method.state_dict()))


def test_every_method_sees_the_same_batches_under_one_seed(dgbench, small):
    dgbench.train("-m", *small, "method=erm,conststyle", "seed=0,1")
    first_epoch = {(each["method"], each["seed"]): each["history"][0]["train_loss"] for each in dgbench.records()}
    assert first_epoch["erm", 0] == first_epoch["conststyle", 0]  # its warm-up is plain ERM
    assert first_epoch["erm", 0] != first_epoch["erm", 1]


def test_a_loss_per_image_is_refused_by_its_shape():
    method, batch = build("erm"), batch_of()
    with pytest.raises(UserError, match=r"has the shape \(6,\)"):
        plain_sgd(method).step(method.image_losses(method.network.outputs(batch.images), batch.labels))
