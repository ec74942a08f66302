"""House numbers on a wall, in four kinds of light. Generated, to show what domain generalization is.

All domains draw their scenes in the same way, and no scene is used twice. The light only scales and shifts each colour
channel, which changes its mean and its deviation: the very thing that style methods call style.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import RandomState
from PIL import Image

from dgbench.data.readers import demo
from dgbench.data.readers.demo import Floats
from dgbench.data.table import Domain, Request, SampleTable

PER_CLASS = 36


class Light(NamedTuple):
    #: The share of red, green and blue that reaches the camera.
    gain: tuple[float, float, float]
    #: What the air adds to each.
    haze: tuple[float, float, float]


LIGHTS = {
    "day": Light(gain=(1.0, 1.0, 0.95), haze=(0.0, 0.0, 0.0)),
    "dusk": Light(gain=(0.85, 0.6, 0.35), haze=(0.08, 0.03, 0.0)),
    "fog": Light(gain=(0.5, 0.5, 0.5), haze=(0.4, 0.42, 0.45)),
    "night": Light(gain=(0.28, 0.36, 0.58), haze=(0.0, 0.01, 0.04)),
}
_CAMERA_NOISE = 0.01


def read(request: Request) -> SampleTable:
    return demo.generated_table(request, _domains())


@cache
def _domains() -> tuple[Domain, ...]:
    random = RandomState(0)
    shapes = list(demo.glyphs((*demo.SERIF_FONTS, *demo.SANS_FONTS), PER_CLASS))
    return tuple(
        demo.digit_domain(name, [_photographed(_scene(shape, random), light, random) for shape in shapes])
        for name, light in LIGHTS.items()
    )


def _scene(shape: Image.Image, random: RandomState) -> Floats:
    """A dark digit on a pale, stained wall."""
    stains = Image.fromarray(random.uniform(0.7, 1, (5, 5)).astype(np.float32))
    shade = np.asarray(stains.resize((demo.SIDE, demo.SIDE), Image.Resampling.BICUBIC))[..., None]
    mask = demo.placed(shape, random)
    ink, wall = random.uniform(0.05, 0.3, 3), shade * random.uniform(0.8, 1, 3)
    return demo.blend(mask, ink, wall)


def _photographed(scene: Floats, light: Light, random: RandomState) -> Floats:
    exposure = random.uniform(0.85, 1.15)
    return scene * light.gain * exposure + light.haze + random.normal(0, _CAMERA_NOISE, scene.shape)
