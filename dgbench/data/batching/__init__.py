"""From cached pixels to augmented batches on the device."""
