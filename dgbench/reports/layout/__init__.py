"""From cells to sheets: rows, columns and captions."""
