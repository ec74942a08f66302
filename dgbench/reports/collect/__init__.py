"""From records to one DataFrame of scores."""
