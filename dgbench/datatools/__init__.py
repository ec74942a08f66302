"""What `dgbench data` does: find, check, import and download datasets. Nothing here imports torch."""
