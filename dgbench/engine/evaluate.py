"""A method's class probabilities for every image of a set."""

import numpy as np
import torch

from dgbench.data.batches import Preprocessor
from dgbench.data.image_set import ImageSet
from dgbench.engine.device import Runtime
from dgbench.engine.metrics import Probabilities
from dgbench.methods import Method

# Batches of this many pixels keep memory flat across image sizes.
_PIXELS_PER_BATCH = {"cuda": 1 << 23}
_DEFAULT_PIXELS_PER_BATCH = 1 << 19


@torch.no_grad()
def predict(method: Method, images: ImageSet, preprocess: Preprocessor, runtime: Runtime) -> Probabilities:
    method.eval()
    height, width = images.pixels[0].shape[1:3]
    size = max(1, _PIXELS_PER_BATCH.get(runtime.device.type, _DEFAULT_PIXELS_PER_BATCH) // (height * width))
    # Filled in place: small tensors kept between large batches would fragment the heap without bound.
    outputs = torch.empty(len(images), method.context.classes, device=runtime.device)
    for start in range(0, len(images), size):
        batch = preprocess(images.gather(np.arange(start, min(start + size, len(images)))))
        with runtime.autocast():
            logits = method(batch)
        outputs[start : start + size] = logits.float().softmax(1)
    return outputs.cpu().numpy()
