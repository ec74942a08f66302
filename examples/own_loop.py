"""CSU and ConstStyle in a plain PyTorch loop, with nothing of dgbench but its style layers.

python examples/own_loop.py
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.models import resnet18

from dgbench.style import CSU, ConstStyle, attach, channels_at

EPOCHS = 4


def stripes(count: int, contrast: float, brightness: float) -> tuple[Tensor, Tensor]:
    """Stands for your data: the class is the stripes' direction, and the domain is the lighting."""
    labels = torch.randint(2, (count,))
    lines = torch.sin(torch.arange(32) + 6 * torch.rand(count, 1, 1, 1)).expand(count, 3, 32, 32)
    images = torch.where(labels[:, None, None, None] == 1, lines, lines.mT) + torch.randn(count, 3, 32, 32)
    return contrast * images + brightness, labels


def new_model() -> tuple[nn.Module, ConstStyle]:
    model = resnet18(num_classes=2)  # load any pretrained weights here, before attaching
    channels = channels_at(model, ["layer1"], torch.zeros(1, 3, 32, 32))
    conststyle = ConstStyle(channels["layer1"], clusters=2, alpha=0.6)
    return attach(model, {"maxpool": CSU(p=0.5, alpha=0.1), "layer1": conststyle}), conststyle


def main() -> None:
    torch.manual_seed(0)
    images, labels = map(torch.cat, zip(stripes(128, 1.0, 0.0), stripes(128, 0.5, 0.5), strict=True))
    model, conststyle = new_model()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-3)

    for epoch in range(1, EPOCHS + 1):
        model.train()
        for batch in torch.randperm(len(images)).split(32):
            loss = F.cross_entropy(model(images[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        # The first epoch only collects styles. No fit follows the last: the weights keep the style they trained with.
        if epoch < EPOCHS:
            print(f"epoch {epoch}: {conststyle.fit()}")

    # The unified style is part of the state dict, so a model with the same layers takes it over.
    restored, _ = new_model()
    restored.load_state_dict(model.state_dict())
    unseen_images, unseen_labels = stripes(256, 2.0, -0.5)
    with torch.no_grad():
        right = restored.eval()(unseen_images).argmax(1) == unseen_labels
    print(f"unseen lighting: {100 * right.float().mean():.1f}%")


if __name__ == "__main__":
    main()
