"""Layouts → sample tables → splits → decoded cache → batches. Only `batches` and `augment` import torch."""
