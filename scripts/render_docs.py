"""Writes the pages and pictures of the manual that come from the code. Run it after changing a key or a command."""

import re
from collections.abc import Iterator
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor

from dgbench.__main__ import COMMANDS
from dgbench.common.places import CONFIG_DIR
from dgbench.reports.figure import colour, new_figure
from dgbench.style import CSU, DSU, ConstStyle, MixStyle

DOCS = Path(__file__).resolve().parents[1] / "docs"
_WRITTEN_BY = "<!-- scripts/render_docs.py writes this page. -->"
_KEY = re.compile(r"(?P<indent> *)(?P<group>- )?(?P<name>\w+):(?: (?P<default>\S+) +# (?P<meaning>.+))?")


def keys_page() -> str:
    rows = [*_key_rows(CONFIG_DIR / "train.yaml", ""), *_key_rows(CONFIG_DIR / "speed" / "default.yaml", "speed.")]
    opening = (
        "Every key of `dgbench train`. Where no default is given, the key is off or the recipe sets it:\n"
        "[Configuration](configuration.md) explains how. A [method](methods.md)'s own keys are in its YAML file."
    )
    return "\n".join(
        ["# Keys", "", _WRITTEN_BY, "", opening, "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""]
    )


def _key_rows(file: Path, prefix: str) -> Iterator[str]:
    section = ""
    for found in filter(None, map(_KEY.fullmatch, file.read_text(encoding="utf-8").splitlines())):
        if not found["meaning"]:
            section = f"{found['name']}."
            continue
        key = prefix + (section if found["indent"] and not found["group"] else "") + found["name"]
        default = found["default"]
        is_set_elsewhere = default == "null" or found["meaning"].endswith("picks one")
        yield f"| `{key}` | {'' if is_set_elsewhere else f'`{default}`'} | {found['meaning']} |"


def commands_page() -> str:
    opening = "Each lists its keys, as in `dgbench fit --help`. `dgbench NAME` equals `python -m dgbench.NAME`."
    rows = [f"| `{name}` | {summary} |" for name, summary in COMMANDS.items()]
    return "\n".join(["# Commands", "", _WRITTEN_BY, "", opening, "", "| Command | Does |", "|---|---|", *rows, ""])


def methods_figure() -> Figure:
    """The real layers, on made-up maps of two channels whose means rise together."""
    torch.manual_seed(0)
    centres = torch.tensor([[-2.0, -1.6], [0.2, 0.6], [2.0, 1.4]]).repeat_interleave(60, dim=0)
    sources = _maps(centres + 0.3 * torch.randn(180, 2))
    unseen = _maps(torch.tensor([2.6, -2.6]) + 0.3 * torch.randn(60, 2))
    conststyle = ConstStyle(2, clusters=3, alpha=0.3, p=1)
    conststyle(sources)
    conststyle.fit()
    layers = {
        "ERM\nchanges nothing": None,
        "MixStyle\nblends two images' styles": MixStyle(p=1, alpha=1),
        "DSU\nadds noise": DSU(p=1),
        "CSU\nadds correlated noise": CSU(p=1, alpha=1),
        "ConstStyle\nmoves all to one style": conststyle,
    }
    figure, axes = new_figure(1, len(layers), (1.9, 2.5), sharex=True, sharey=True)
    for panel, (title, layer) in zip(axes[0], layers.items(), strict=True):
        if layer is not None:
            panel.scatter(*_means(layer(sources)), s=6, color=colour(4), label="what the network trains on")
        panel.scatter(*_means(sources), s=4, color=colour(0), label="three source domains")
        panel.scatter(*_means(unseen), s=8, marker="x", lw=0.6, color="0.5", label="the unseen domain")
        panel.set(title=title, xticks=[], yticks=[], xlabel="mean of channel 1", xlim=(-5, 5), ylim=(-5, 5))
    axes[0, -1].scatter(
        *_means(conststyle.eval()(unseen)), s=8, marker="x", lw=0.6, color="black", label="the same, moved"
    )
    axes[0, 0].set_ylabel("mean of channel 2")
    figure.legend(*axes[0, -1].get_legend_handles_labels(), loc="outside lower center", ncols=4, markerscale=2)
    return figure


def _maps(means: Tensor) -> Tensor:
    return means[:, :, None, None] + torch.randn(len(means), 2, 16, 16)


def _means(maps: Tensor) -> Tensor:
    return maps.detach().mean((2, 3)).T


if __name__ == "__main__":
    (DOCS / "keys.md").write_text(keys_page(), encoding="utf-8")
    (DOCS / "commands.md").write_text(commands_page(), encoding="utf-8")
    methods_figure().savefig(DOCS / "pictures" / "methods.png", dpi=130)
