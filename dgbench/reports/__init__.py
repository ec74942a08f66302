"""Records → a DataFrame of scores → one of cells → tables and plots. Nothing here needs torch, data or a GPU."""
