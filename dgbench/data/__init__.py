"""From files to batches. Only `batches` and `augment` import torch.

A reader gives a `table.SampleTable` of domains, each with its `images` and `splits`. `loaded` fingerprints it, and has
`decoder` fill the `cache`. `image_set` pools one split of several domains, from which `batches` draws.
"""
