"""LoRA: Hu et al., "Low-Rank Adaptation of Large Language Models", ICLR 2022, through peft."""

from contextlib import ExitStack
from importlib.util import find_spec

import torch
from torch import nn

from dgbench.common.errors import UserError
from dgbench.models.network import Network


def add_lora(network: Network, rank: int) -> None:
    """Freezes the backbone, and corrects its plain linear layers and dense convolutions, but for the first."""
    if find_spec("peft") is None:
        raise UserError("train.lora_rank needs peft. In the dgbench clone, run: pip install '.[lora]'")
    from peft import LoraConfig, inject_adapter_in_model

    modules = _called_modules(network)
    # Not their subclasses, which pad or standardise in ways that a correction would not follow.
    convolutions = [name for name, each in modules.items() if isinstance(each, nn.Conv2d)]
    names = [name for name in convolutions[1:] if type(modules[name]) is nn.Conv2d and modules[name].groups == 1]
    names += [name for name, each in modules.items() if type(each) is nn.Linear]
    if not names:
        raise UserError(f"{network.name} has no layer that LoRA could correct. Leave out train.lora_rank.")
    # As one pattern, since peft matches a list by the names' endings.
    pattern = "|".join(name.replace(".", r"\.") for name in names)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=pattern), network.backbone)


def _called_modules(network: Network) -> dict[str, nn.Module]:
    """Some attention layers read a linear layer's weights without calling it, and so would bypass its correction."""
    called: set[nn.Module] = set()
    with ExitStack() as hooks, torch.no_grad():
        for module in network.backbone.modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda each, _: called.add(each)))
        network.backbone.eval()(network.example())
    network.backbone.train()
    return {name: module for name, module in network.backbone.named_modules() if module in called}


def merge_lora(model: nn.Module) -> None:
    """Adds each correction to its weights. The model then runs, and is exported, as one without LoRA."""
    from peft.tuners.lora import LoraLayer

    for module in model.modules():
        if isinstance(module, LoraLayer):
            module.merge()
