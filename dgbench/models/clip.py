"""CLIP's text tower, from the file that holds the image tower too. Radford et al., ICML 2021."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.errors import UserError
from dgbench.models.state import read_tensors

#: Every CLIP's text tower has this many channels for each head of attention.
_HEAD_WIDTH = 64
_OF_THE_TEXT_TOWER = ("text_projection", "positional_embedding", "token_embedding.", "transformer.", "ln_final.")
_TEXTS_AT_ONCE = 256


def as_unit_vectors(module: nn.Module, inputs: object, embeddings: Tensor) -> Tensor:
    """A forward hook for the image tower."""
    return F.normalize(embeddings.float())


@lru_cache(maxsize=16)  # each held-out domain asks for the same
@torch.no_grad()
def zero_shot_head(file: Path, quick_gelu: bool, prompts: Sequence[str], class_names: Sequence[str]) -> Tensor:
    """A row for each class: the mean direction of its prompts, at the scale that CLIP has learnt for its logits."""
    tensors = read_tensors(file)
    if "text_projection" not in tensors or "logit_scale" not in tensors:
        raise UserError(
            "train.prompts needs a text tower in OpenCLIP's layout, which these weights lack. "
            "Set backbone to a CLIP, such as vit_base_patch32_clip_224.openai."
        )
    from open_clip import tokenize

    with torch.random.fork_rng([]):  # building it draws initial weights
        tower = _text_tower(tensors, quick_gelu)
    texts = [prompt.replace("{}", re.sub(r"[\s_]+", " ", name)) for name in class_names for prompt in prompts]
    tokens = tokenize(texts, len(tensors["positional_embedding"]))
    embeddings = F.normalize(torch.cat([tower(some) for some in tokens.split(_TEXTS_AT_ONCE)]))
    return tensors["logit_scale"].float().exp() * F.normalize(
        embeddings.view(len(class_names), len(prompts), -1).mean(1)
    )


def _text_tower(tensors: dict[str, Tensor], quick_gelu: bool) -> nn.Module:
    from open_clip.transformer import QuickGELU, TextTransformer

    vocabulary, width = tensors["token_embedding.weight"].shape
    tower: nn.Module = TextTransformer(
        context_length=len(tensors["positional_embedding"]),
        vocab_size=vocabulary,
        width=width,
        heads=width // _HEAD_WIDTH,
        layers=len({name.split(".")[2] for name in tensors if name.startswith("transformer.resblocks.")}),
        output_dim=tensors["text_projection"].shape[1],
        act_layer=QuickGELU if quick_gelu else nn.GELU,
    )
    tower.load_state_dict({name: each for name, each in tensors.items() if name.startswith(_OF_THE_TEXT_TOWER)})
    return tower.eval()
