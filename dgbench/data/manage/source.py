"""A dataset, where it is kept, and where it comes from."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from dgbench.common.settings import About, DatasetSettings
from dgbench.data.loaded import LoadedDataset


@dataclass(frozen=True)
class Source:
    settings: DatasetSettings
    data_root: Path
    cache_dir: Path
    #: The arguments that a suggested command must repeat to mean the same dataset in the same place.
    arguments: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def about(self) -> About:
        about = self.settings.about or About()
        return about.model_copy(update={"title": about.title or self.name})

    @property
    def published(self) -> bool:
        """False for generated data and a user's own, which have no place under the data root."""
        return bool(self.about.page or self.about.downloads or self.about.hub)

    @property
    def folder(self) -> Path:
        """Where its archives are unpacked."""
        return (self.settings.path or self.data_root / self.name).expanduser().absolute()

    def read(self) -> LoadedDataset:
        return LoadedDataset(self.settings, self.data_root, self.cache_dir)

    def command(self, *words: str) -> str:
        return shlex.join(["dgbench", "data", *words, f"dataset={self.name}", *self.arguments])

    def manual_route(self, url: str | None = None) -> str:
        places = " or ".join(filter(None, [url, self.about.page]))
        return f"Get it in a browser from {places}, then run:\n  {self.command('import', 'ARCHIVE')}"
