name: irm
_target_: irm.IRM
weight: 100.0
anneal: 500
