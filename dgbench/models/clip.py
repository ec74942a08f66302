"""CLIP's text tower, from the file that holds the image tower too, and both as a teacher. Radford et al., ICML 2021."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.devices import to_device, without_autocast
from dgbench.common.errors import UserError
from dgbench.models import hub
from dgbench.models.state import read_tensors
from dgbench.models.weights import trained_with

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
            "Name a CLIP, such as vit_base_patch32_clip_224.openai."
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


class Teacher:
    """Nothing is read until it is asked, and it is no module, so that a run neither stores nor trains it."""

    def __init__(self, name: str, prompts: Sequence[str], cache_dir: Path) -> None:
        self.model, _, self.tag = name.partition(".")
        self.prompts, self.cache_dir = prompts, cache_dir
        self.published = hub.published(self.model, self.tag, cache_dir)

    def head(self, class_names: Sequence[str]) -> Tensor:
        quick_gelu = "quickgelu" in self.model or self.published.needs_quick_gelu
        with without_autocast(torch.device("cpu")):
            return zero_shot_head(self._file, quick_gelu, self.prompts, tuple(class_names))

    @torch.no_grad()
    def embed(self, pixels: Tensor) -> Tensor:
        """Unit vectors, for B×3×H×W images from 0 to 1."""
        own = self.published
        mean, std = (to_device(torch.tensor(each), pixels.device).view(3, 1, 1) for each in (own.mean, own.std))
        pixels = F.interpolate(pixels, own.image_size, mode="bilinear", antialias=True)
        return F.normalize(self._image_tower.to(pixels.device)((pixels - mean) / std).float())

    @cached_property
    def _file(self) -> Path:
        return hub.download(self.model, self.tag, self.cache_dir)

    @cached_property
    def _image_tower(self) -> nn.Module:
        from dgbench.models.timm_backbone import build

        height, width = self.published.image_size
        options = trained_with(self.model, self.tag, self.cache_dir)["options"]
        with torch.random.fork_rng([]):  # a resumed run builds it at another step
            tower = build(self.model, (height, width), self._file, num_classes=self.published.outputs, **options)
        return tower.module.requires_grad_(False).eval()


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
