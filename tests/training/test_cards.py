"""What is said of a card, as PyTorch would describe it."""

import pytest
import torch

from dgbench import UserError
from dgbench.common.devices import memory_format
from dgbench.common.settings import SpeedSettings
from dgbench.training.device import Runtime, available_device
from dgbench.training.parallel import _visible_gpus


@pytest.fixture
def cards(monkeypatch):
    def install(*capabilities, starts=True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda at: capabilities[getattr(at, "index", at)])
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return install


@pytest.mark.parametrize(("capability", "starts", "cause"), [((7, 0), True, "as old as"), ((9, 0), False, "driver")])
def test_a_card_that_cannot_be_used_is_named(cards, caplog, capability, starts, cause):
    cards(capability, starts=starts)
    assert available_device("cpu") == "cpu"
    assert not caplog.text
    assert available_device("auto") == "cpu"
    assert cause in caplog.text
    with pytest.raises(UserError, match=cause):
        available_device("cuda")


def test_the_first_usable_card_is_taken(cards, caplog):
    cards((7, 0), (8, 6))
    assert available_device("auto") == available_device("cuda") == "cuda:1"
    assert not caplog.text


@pytest.mark.parametrize(
    ("named", "starts", "slots"),
    [(None, True, ("0", "2")), ("6,4, GPU-ab,-1", True, ("6", "GPU-ab")), (None, False, ())],
)
def test_a_sweep_gets_only_the_users_cards_that_can_be_used(cards, monkeypatch, named, starts, slots):
    cards((9, 0), (7, 0), (8, 6), starts=starts)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if named:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    assert tuple(_visible_gpus()) == slots


@pytest.mark.parametrize(
    ("device", "autotune", "fused"), [("cuda", False, False), ("cuda", True, True), ("cpu", False, True)]
)
def test_attention_trains_by_its_repeatable_kernel_on_cuda(device, autotune, fused):
    with Runtime(torch.device(device), speed=SpeedSettings(cudnn_autotune=autotune)).repeatable_attention():
        assert (torch.backends.cuda.flash_sdp_enabled(), torch.backends.cuda.mem_efficient_sdp_enabled()) == (
            fused,
            fused,
        )
    assert torch.backends.cuda.flash_sdp_enabled()


def test_a_build_without_cuda_is_named(cards, caplog, monkeypatch):
    cards(starts=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: name)
    assert available_device("auto") == "cpu"
    assert "built without CUDA" in caplog.text


@pytest.mark.parametrize(("capability", "tf32"), [((7, 5), False), ((9, 0), True)])
def test_tf32_is_recorded(cards, capability, tf32):
    cards(capability)
    assert Runtime(torch.device("cuda:0")).hardware()["tf32_convolutions"] is tf32


def test_mps_gets_the_contiguous_layout():
    assert memory_format(torch.device("mps")) == torch.contiguous_format
    assert memory_format(torch.device("cpu")) == torch.channels_last
