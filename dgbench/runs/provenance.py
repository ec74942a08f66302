"""The software and hardware that a run used."""

import json
import platform
import subprocess
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import dgbench

_PACKAGES = ("torch", "torchvision", "timm", "numpy", "scikit-learn", "pillow")


def software() -> dict[str, Any]:
    versions = {"dgbench": dgbench.__version__, "python": platform.python_version()}
    return {"versions": versions | {name: metadata.version(name) for name in _PACKAGES}, "commit": _commit()}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


@cache
def _commit() -> str | None:
    """Of the checkout that dgbench runs from, or that pip installed it from."""
    checkout = Path(dgbench.__file__).parents[1]
    try:
        if (checkout / ".git").exists():
            git = partial(subprocess.check_output, cwd=checkout, text=True, stderr=subprocess.DEVNULL)
            # Not the whole checkout, where a run may itself have rewritten a committed record.
            edited = git(["git", "diff", "--name-only", "HEAD", "--", "dgbench", "configs"])
            commit = git(["git", "rev-parse", "HEAD"]).strip()
            return f"{commit}-dirty" if edited else commit
        origin = json.loads(metadata.distribution("dgbench").read_text("direct_url.json") or "{}")
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        return None
    return origin.get("vcs_info", {}).get("commit_id")
