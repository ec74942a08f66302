"""Experiments: from a declarative file to runs, and from their records to its tables and figures."""
