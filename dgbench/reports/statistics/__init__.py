"""From scores to cells: means over seeds, and what they are compared with."""
