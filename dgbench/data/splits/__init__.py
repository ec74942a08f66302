"""Which images train, validate and test."""

from dgbench.data.splits.stratified import hold_out_validation, stratified_subset

__all__ = ["hold_out_validation", "stratified_subset"]
