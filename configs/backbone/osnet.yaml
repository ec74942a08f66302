name: osnet
_target_: dgbench.models.osnet.build
tags: []    # on no hub
from_scratch_warning: >-
  The papers start it from ImageNet: get osnet_x1_0's file from torchreid's model zoo
  (https://drive.google.com/uc?id=1LaG1EJpHrxdAxKnSCJ_i0u-nbxSAeiFY), and pass backbone.weights=FILE.
