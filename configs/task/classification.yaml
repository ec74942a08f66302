name: classification
_target_: dgbench.tasks.classification.Classification
revision: null    # its runs' ids do not name it

metrics: [accuracy, balanced_accuracy, macro_f1, auroc]    # those that can select an epoch; the first does by default
shown: [accuracy]                                          # in the table after training
