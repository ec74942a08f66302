name: segmentation
_target_: dgbench.tasks.segmentation.Segmentation

metrics: [dice, iou]
shown: [dice]
picks: {recipe: unet}

dice_weight: 1.0    # of the soft Dice loss, beside cross-entropy
