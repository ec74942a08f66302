"""A reader is `read(request, **layout) -> SampleTable`, and there is one for each family of layouts.

`files`, `class_folders`, `tables`, `labels` and `manifest` hold what they share.
"""
