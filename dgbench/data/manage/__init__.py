"""`dgbench data`: listing, checking, importing and downloading datasets."""
