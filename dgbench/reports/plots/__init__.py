"""A report as figures."""
