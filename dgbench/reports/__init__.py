"""Records → tables. Nothing here needs torch, data or a GPU."""
