"""`dgbench fit`: tries ordinary runs within a budget, says what to expect of the best, and ships it."""
