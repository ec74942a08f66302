"""Domain generalization: train on some image domains, test on an unseen one."""

__version__ = "0.1.0"
