# What `dgbench fit` tries, from cheap to dear. Of equal scores, the later candidate wins.
#   keys      of `dgbench train`
#   gflops    of one image's forward pass, at the size that those keys give
#   weights   one of those below
#   core      the subset is made small enough for all of these to be tried
#   label_kinds   what it can learn: a class, a row of labels or numbers, or a mask; by default the first two
candidates:
  - name: small CNN
    keys: &small    # a fixed number of steps, since a few passes over a few images teach it nothing
      {recipe: finetune, method: erm, backbone: tiny_cnn, dataset.image_size: 32, train.lr: 0.005, train.epochs: 6,
       train.steps_per_epoch: 100}
    gflops: 0.004
    core: true
  - name: small CNN with ConstStyle
    keys: {<<: *small, method: conststyle, method.positions: [0], method.interval: 2}
    gflops: 0.005
    core: true
  - name: CLIP-B/32 probe
    keys: {recipe: probe, backbone: clip_b32, backbone.projected: true, dataset.resample: bicubic, train.balance: domain}
    <<: &clip_b32 {gflops: 8.8, weights: clip, core: true}
  - name: CLIP-B/32 zero-shot
    keys: {recipe: zero_shot}
    label_kinds: [class]
    <<: *clip_b32
  - name: CLIP-B/32 anchored probe
    keys: {recipe: anchored_probe, train.balance: domain}
    label_kinds: [class]
    <<: *clip_b32
  - name: DINOv2-S/14 probe
    keys: {recipe: probe, dataset.resample: bicubic, train.balance: domain}
    gflops: 12.2
    weights: dinov2
    core: true
  - name: CLIP-B/16 anchored probe
    keys: {recipe: anchored_probe, backbone: vit_base_patch16_clip_224.openai, train.balance: domain}
    label_kinds: [class]
    gflops: 35.1
    weights: clip
  - name: ResNet-18 fine-tuned
    keys: &resnet {recipe: finetune, method: erm, dataset.image_size: 96, train.epochs: 8, train.lr: 0.0003}
    gflops: 0.67
    weights: imagenet
  - name: ResNet-18 fine-tuned with CSU
    keys: {<<: *resnet, method: csu}
    gflops: 0.8
    weights: imagenet
  - name: DINOv2-S/14 fine-tuned
    keys: {recipe: finetune_vit, method: erm}
    label_kinds: [class]
    gflops: 12.2
    weights: dinov2
  - name: DINOv2-S/14 fine-tuned with CSU
    keys: {recipe: finetune_vit, method: csu}
    label_kinds: [class]
    gflops: 13
    weights: dinov2
  - name: small U-Net
    keys: &unet
      {recipe: unet, method: erm, backbone: tiny_cnn, dataset.image_size: 64, train.lr: 0.005,
       train.backbone_lr_scale: 1.0, train.epochs: 4, train.steps_per_epoch: 50}
    <<: &small_unet {label_kinds: [mask], gflops: 0.16, core: true}
  - name: small U-Net with ConstStyle
    keys: {<<: *unet, method: conststyle, method.positions: [0], method.interval: 1}
    <<: *small_unet
  - name: ResNet-18 U-Net at 128 px
    keys: &resnet_unet {recipe: unet, method: erm, dataset.image_size: 128, train.epochs: 4, train.steps_per_epoch: 30}
    <<: &for_masks {label_kinds: [mask], gflops: 2.7, weights: imagenet}
  - name: ResNet-18 U-Net at 128 px with CSU
    keys: {<<: *resnet_unet, method: csu}
    <<: *for_masks
  - name: ResNet-18 U-Net at 384 px
    keys: &large_unet {recipe: unet, method: erm, dataset.image_size: 384, train.epochs: 10, train.steps_per_epoch: 50}
    <<: &large {label_kinds: [mask], gflops: 24.4, weights: imagenet}
  - name: ResNet-18 U-Net at 384 px with CSU
    keys: {<<: *large_unet, method: csu}
    <<: *large

weights:
  clip:
    data: 400 million images with captions from the web, collected by OpenAI and not published
    terms: >-
      OpenAI's model card puts any deployed use out of scope, commercial or not, and always surveillance and facial
      recognition. It limits the model to English. The licence field of the copy on Hugging Face says Apache 2.0.
    source: https://github.com/openai/CLIP/blob/main/model-card.md
    restricted: true
  dinov2:
    data: LVD-142M, 142 million images from the web and from curated datasets, collected by Meta and not published
    terms: Meta gives the weights under the Apache License 2.0.
    source: https://github.com/facebookresearch/dinov2
    restricted: false
  imagenet:
    data: ImageNet-1k
    terms: >-
      The weights are torchvision's, under a BSD licence. ImageNet itself is for non-commercial research, and timm's
      makers advise assuming that this holds for weights that were trained on it.
    source: https://image-net.org/download
    restricted: true
