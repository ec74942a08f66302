"""Layers that change the style (the channel statistics) of feature maps, and `attach` to put them in a model.

This package needs nothing else from dgbench. docs/style-layers.md is its manual.
"""

from dgbench.style.attachment import attach, channels_at, suspended
from dgbench.style.base import StyleLayer
from dgbench.style.conststyle import ConstStyle, FitSummary
from dgbench.style.csu import CSU
from dgbench.style.dsu import DSU
from dgbench.style.efdmix import EFDMix
from dgbench.style.mixstyle import MixStyle
from dgbench.style.operator import restyle
from dgbench.style.padain import PAdaIN

__all__ = [
    "CSU",
    "DSU",
    "ConstStyle",
    "EFDMix",
    "FitSummary",
    "MixStyle",
    "PAdaIN",
    "StyleLayer",
    "attach",
    "channels_at",
    "restyle",
    "suspended",
]
