title: Probes, LoRA and test-time adaptation on PACS
settings: {dataset: pacs}
runs:
  # At 224 px, a probe is its whole recipe.
  - {recipe: probe, backbone: vit_small_patch14_dinov2, dataset.image_size: 224}
  - {recipe: probe, backbone: [resnet18.tv_in1k, resnet50.tv_in1k], dataset.image_size: 224, precision: bf16}
  # Added once the small model's scores were known. Source validation chooses between the two.
  - {recipe: probe, backbone: vit_base_patch14_dinov2.lvd142m, dataset.image_size: 224, precision: bf16}
  # What LoRA starts from.
  - {recipe: probe, backbone: vit_small_patch14_dinov2, precision: bf16}
  - {recipe: lora, method: [erm, csu], train.steps: 100, train.batch_size: 32, train.lr_warmup: 0, precision: bf16}
  - {method: [erm, conststyle], adapt: [none, bn, tent, t3a], precision: bf16}
tables:
  - {published: false, baseline: null, rows: [recipe, backbone, dataset.image_size, method, adapt]}
