"""Layouts → sample tables → splits → decoded cache → batches. Only the last step imports torch."""
