"""A CLIP that is small enough to make in a test, saved as OpenCLIP saves the real ones."""

import torch
from safetensors.torch import save_file

SIDE = 32
_BACKBONE = """
name: vit_base_patch32_clip_224
_target_: dgbench.models.timm_backbone.build
tags: []
weights: {file}
mean: [0.5, 0.5, 0.5]
std: [0.25, 0.25, 0.25]
options: {{patch_size: 8, embed_dim: 64, depth: 1, num_heads: 1, num_classes: 24, act_layer: quick_gelu}}
"""


def write_tiny_clip(config_dir):
    """As `backbone=tiny_clip` of that folder. Returns OpenCLIP's own model."""
    from open_clip.model import CLIP

    torch.manual_seed(0)
    vision = {"image_size": SIDE, "patch_size": 8, "width": 64, "layers": 1}
    model = CLIP(24, vision, {"width": 64, "heads": 1, "layers": 1}, quick_gelu=True).eval()
    file = config_dir / "clip.safetensors"
    (config_dir / "backbone").mkdir(parents=True)
    save_file({name: each.contiguous() for name, each in model.state_dict().items()}, file)
    (config_dir / "backbone/tiny_clip.yaml").write_text(_BACKBONE.format(file=file))
    return model
