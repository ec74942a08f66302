"""Writes the demo's generated digits as FOLDER/<domain>/<class>/<image>, to stand in for images of your own."""

import sys
from pathlib import Path

from dgbench.data.readers import lighting
from dgbench.data.table import Request

folder = Path(sys.argv[1])
for domain in lighting.read(Request("lighting", None, folder, folder)).domains:
    for index, label in enumerate(domain.labels):
        file = folder / domain.name / domain.classes[label] / f"{index:03}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        domain.images.open(index).save(file)
print(f"Wrote {folder}.")
