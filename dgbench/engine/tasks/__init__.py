"""What a trained method is asked, and how its answers are scored."""
