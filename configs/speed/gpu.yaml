# All that is built for a GPU. It is opt-in because its compiled step has been tested on a CPU only.
# Add precision=bf16.
defaults:
  - default
  - _self_

name: gpu
resident: true
compile: cuda_graphs
cudnn_autotune: true
checkpoint_seconds: 30
checkpoint_at_validation: false    # an epoch may be shorter than writing one
