"""`dgbench bench`: dgbench's speed beside the conventional way of doing the same."""
