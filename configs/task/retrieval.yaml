name: retrieval
_target_: dgbench.tasks.retrieval.Retrieval
revision: null    # its runs' ids do not name it

metrics: [accuracy, mAP]    # accuracy is rank 1
shown: [accuracy, mAP]
