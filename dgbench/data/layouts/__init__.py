"""What readers share: finding a dataset, walking its folders, and reading its lists and tables."""
