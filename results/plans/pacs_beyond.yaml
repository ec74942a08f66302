title: Probes, LoRA and test-time adaptation on PACS
settings: {dataset: pacs, train.tie_break: earliest}
runs:
  # At 224 px, a probe is its whole recipe.
  - {recipe: probe, train.solve: false, backbone: [resnet18.tv_in1k, resnet50.tv_in1k, vit_small_patch14_dinov2], dataset.image_size: 224}
  # Added once DINOv2's scores were known. It costs about as much, and source validation chooses between the two.
  - {recipe: probe, train.solve: false, backbone: vit_base_patch32_clip_quickgelu_224.openai, dataset.image_size: 224}
  # LoRA on small images, after the probe that it starts from.
  - {recipe: probe, train.solve: false, backbone: vit_small_patch14_dinov2, dataset.image_size: 70}
  - {recipe: lora, augment: strong, method: [erm, csu], dataset.image_size: 70, train.steps: 100, train.batch_size: 32, train.lr_warmup: 0}
  - {backbone: resnet18.tv_in1k, method: [erm, conststyle], adapt: [none, bn, tent, t3a]}
tables:
  - {published: false, baseline: null, rows: [recipe, backbone, dataset.image_size, method, adapt]}
  - {published: false, baseline: null, rows: [recipe, backbone, dataset.image_size, method, adapt], metric: val_accuracy}
