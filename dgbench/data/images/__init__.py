"""From files or arrays to decoded, cached pixels."""

from dgbench.data.images.sources import ImageArray, ImageFiles, Images, Indices, Mask, Pixels

__all__ = ["ImageArray", "ImageFiles", "Images", "Indices", "Mask", "Pixels"]
