# Ways to compute the same thing, which docs/performance.md explains. None is part of a run's id.
name: default
keep_memory: true        # freed memory stays in the process
winograd: auto           # for 3×3 convolutions on a CPU: true, false, or auto: where it is timed to gain
resident: false          # hold the source images on the device, or prefetch them if they do not fit
compile: none            # kernels: torch.compile the step; cuda_graphs: and replay it
cudnn_autotune: false    # cuDNN picks its fastest algorithms, which need not be deterministic
eval_batch_size: null    # images scored at once; by default, as suits the device and the image size
checkpoint_seconds: 60   # the most work that a kill loses
checkpoint_at_validation: true    # also take a checkpoint after each validation
