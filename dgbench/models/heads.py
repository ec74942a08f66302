"""What stands between a backbone's features and the logits."""

from torch import nn

EMBEDDING_WIDTH = 512


def build_head(kind: str, width: int, classes: int, backbone_embeds: bool) -> tuple[nn.Module, nn.Linear]:
    """The neck, which makes the embedding, and the classifier on it."""
    if kind == "embedding":  # CSU's, for re-identification
        if backbone_embeds:
            return nn.Identity(), _linear(width, classes, deviation=0.01)
        neck = nn.Sequential(
            _linear(width, EMBEDDING_WIDTH, deviation=0.01), nn.BatchNorm1d(EMBEDDING_WIDTH), nn.ReLU()
        )
        return neck, _linear(EMBEDDING_WIDTH, classes, deviation=0.01)
    if kind == "bn_neck":  # ConstStyle's
        norm = nn.BatchNorm1d(width)
        norm.bias.requires_grad_(False)
        return norm, _linear(width, classes, deviation=0.001, bias=False)
    return nn.Identity(), nn.Linear(width, classes)


def _linear(inputs: int, outputs: int, deviation: float, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=deviation)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
