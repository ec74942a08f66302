"""LoRA: Hu et al., "Low-Rank Adaptation of Large Language Models", ICLR 2022, through peft."""

from importlib.util import find_spec

from torch import nn

from dgbench.errors import UserError
from dgbench.models.network import Network


def add_lora(network: Network, rank: int) -> None:
    """Freezes the backbone, and corrects each linear layer and each dense convolution after the first."""
    if find_spec("peft") is None:
        raise UserError("train.lora_rank needs peft. In the dgbench clone, run: pip install '.[lora]'")
    from peft import LoraConfig, inject_adapter_in_model

    modules = dict(network.backbone.named_modules())
    convolutions = [name for name, each in modules.items() if isinstance(each, nn.Conv2d) and each.groups == 1]
    names = [*convolutions[1:], *(name for name, each in modules.items() if type(each) is nn.Linear)]
    if not names:
        raise UserError(f"{network.name} has no layer that LoRA could correct. Leave out train.lora_rank.")
    # As one pattern, since peft matches a list by the names' endings.
    pattern = "|".join(name.replace(".", r"\.") for name in names)
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=pattern), network.backbone)


def merge_lora(model: nn.Module) -> None:
    """Adds each correction to its weights. The model then runs, and is exported, as one without LoRA."""
    from peft.tuners.lora import LoraLayer

    for module in model.modules():
        if isinstance(module, LoraLayer):
            module.merge()
