name: bn
_target_: dgbench.adapters.bn.BatchStatistics
batch_size: 64
