"""One file per family of layouts. A reader is `read(request, **layout) -> SampleTable`."""
