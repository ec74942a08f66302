name: multilabel
_target_: dgbench.tasks.multilabel.MultiLabel

metrics: [auroc, mAP]
shown: [auroc]
