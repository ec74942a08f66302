"""For MkDocs: lays the site out as the repository is, so that one relative link works in both."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).resolve().parents[1]
_RELATIVE_LINK = re.compile(r"\]\((?!https?:)([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The theme's own files, and all that can be reached from the README."""
    of_the_theme = [file for file in files if file.src_dir != config.docs_dir]
    reached, waiting = set(), [_ROOT / "README.md"]
    while waiting:
        path = waiting.pop()
        if path.is_file() and path not in reached:
            reached.add(path)
            links = _RELATIVE_LINK.findall(path.read_text(encoding="utf-8")) if path.suffix == ".md" else []
            waiting += [(path.parent / link).resolve() for link in links]
    names = sorted(path.relative_to(_ROOT).as_posix() for path in reached)
    return Files(
        [*of_the_theme, *(File(name, str(_ROOT), config.site_dir, config.use_directory_urls) for name in names)]
    )
