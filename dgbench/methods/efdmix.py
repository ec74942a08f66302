"""EFDMix: Zhang et al., "Exact Feature Distribution Matching for Arbitrary Style Transfer and Domain
Generalization", CVPR 2022.
"""

from dgbench.methods.mixstyle import MixStyleMethod
from dgbench.style import EFDMix


class EFDMixMethod(MixStyleMethod):
    layer = EFDMix
