"""The papers' figures that need images or weights. Each takes an experiment's runs, and gives file stem → figure."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from scipy.stats import pearsonr

from dgbench.data.decoder import UnreadableImage
from dgbench.data.names import class_numbers, name_key
from dgbench.data.table import Domain
from dgbench.experiments.analysis.drawing import (
    data_caption,
    key,
    legend_above,
    method_label,
    network_caption,
    run_caption,
    shortened,
    training_caption,
)
from dgbench.experiments.analysis.observing import Vectors, aligned_positions, observe, sample_images
from dgbench.experiments.analysis.style_figures import correlation_figure, styles_by_model, tsne_figure
from dgbench.inference.loading import load_model
from dgbench.methods import Method
from dgbench.reports.figure import COLOURS, add_caption, new_figure
from dgbench.reports.records import grouped, unused_name
from dgbench.style import CSU, DSU, MixStyle
from dgbench.style.operator import statistics
from dgbench.training.assembly import Assembly
from dgbench.training.building import placed
from dgbench.training.device import choose_runtime
from dgbench.training.plan import Run
from dgbench.training.scoring import Scorer

#: Where the CSU paper measures, and ConstStyle's last layer on PACS.
_PAPERS_POSITION = 3
_LONGEST_STEM = 120

_IMAGES = 500
_CORRELATION = 0.9
_MIXSTYLE_ALPHA = 0.1
_CSU_ALPHA = 0.3

_MAX_COLUMNS = 7
_MAX_DOMAINS = 42
_LONGEST_SIDE = 448


def style_draws(runs: Sequence[Run] = ()) -> dict[str, Figure]:
    return {"style_draws": _draws_figure()}


def style_correlation(runs: Sequence[Run]) -> dict[str, Figure]:
    """Of the first run's initial backbone, on all the domains of its dataset. Nothing need be trained."""
    if not runs:
        return {}
    run = runs[0]
    assembly, sample = Assembly(run, on_images=True), sample_images(run, names=list(run.data.domains))
    styles = observe(assembly.scorer, assembly.method(training=False), sample.images, [_PAPERS_POSITION]).styles
    images = replace(sample, from_training=0).description  # these weights have seen none of them
    caption = f"{images} {data_caption(run)} {network_caption(run)} Not trained on this dataset."
    return {"style_correlation": correlation_figure(styles, caption)}


def domain_examples(runs: Sequence[Run]) -> dict[str, Figure]:
    """One figure per dataset. Nothing need be trained."""
    groups = grouped(runs, _dataset).values()
    return _named((["domain_examples", run.settings.dataset.name], _examples_figure(run)) for run, *_ in groups)


def tsne(runs: Sequence[Run]) -> dict[str, Figure]:
    """One figure per finished run."""
    return _named((["tsne", run.settings.method.name, *_setting(run)], _tsne(run)) for run in runs)


def seen_and_unseen_styles(runs: Sequence[Run]) -> dict[str, Figure]:
    """One figure per dataset, held-out set and seed, with its finished runs side by side."""
    groups = grouped(runs, lambda run: (_dataset(run), *run.sources, None, *run.targets, run.settings.seed)).values()
    return _named((["seen_and_unseen_styles", *_setting(group[0])], _side_by_side(group)) for group in groups)


def tour(runs: Sequence[Run]) -> dict[str, Figure]:
    """The domains; and for the last held-out set, the styles under the first method and under the last."""
    if not runs:
        return {}
    shown = [run for run in runs if (run.targets, run.settings.seed) == (runs[-1].targets, runs[0].settings.seed)]
    return domain_examples(runs) | seen_and_unseen_styles([*shown[:1], *shown[1:][-1:]])


FIGURES: dict[str, Callable[[Sequence[Run]], dict[str, Figure]]] = {
    "style_draws": style_draws,
    "style_correlation": style_correlation,
    "domain_examples": domain_examples,
    "tsne": tsne,
    "seen_and_unseen_styles": seen_and_unseen_styles,
    "tour": tour,
}


def _trained(run: Run) -> tuple[Scorer, Method]:
    """The run's own code is trusted, since this command named it."""
    settings, record = run.settings, str(run.folder.record(run.score_id))
    model = load_model(record, "source_val", settings.runs_dir, None, {}, trusted=settings.own_code())
    runtime = choose_runtime(settings.device, settings.precision, settings.speed)
    return Scorer(settings, runtime), placed(model.method, runtime, settings.cache_dir)


def _tsne(run: Run) -> Figure:
    sample = sample_images(run)
    features = observe(*_trained(run), sample.images).features
    return tsne_figure(features, sample, run_caption(run, run.id), run.task.label_noun)


def _side_by_side(runs: Sequence[Run]) -> Figure:
    """All at the last position where one of them aligns."""
    trained = [_trained(run) for run in runs]
    aligned = [positions[-1] for _, method in trained if (positions := aligned_positions(method.network))]
    position = aligned[0] if aligned else _PAPERS_POSITION
    samples = [sample_images(run) for run in runs]  # the same images, at each run's own size
    models = [
        (method_label(run), observe(scorer, method, sample.images, [position]).styles[0])
        for run, (scorer, method), sample in zip(runs, trained, samples, strict=True)
    ]
    models.sort(key=lambda model: model[1].unified is not None)
    setups = grouped(runs, lambda run: (network_caption(run), training_caption(run))).values()
    caption = [data_caption(runs[0])]
    for group in setups:
        whose = f"For {', '.join(run.settings.method.name for run in group)}. " if len(setups) > 1 else ""
        caption.append(f"{whose}{network_caption(group[0])} {training_caption(group[0])}")
    return styles_by_model(models, samples[0], " ".join(caption))


def _dataset(run: Run) -> str:
    return run.settings.dataset.model_dump_json(exclude={"image_size", "resample"})


def _setting(run: Run) -> list[str]:
    targets = run.targets if len(run.targets) <= 3 else [f"{len(run.targets)}_targets"]
    return [run.settings.dataset.name, *targets, f"seed{run.settings.seed}"]


def _named(figures: Iterable[tuple[Sequence[str], Figure]]) -> dict[str, Figure]:
    """Stems that are safe as file names, and distinct."""
    named: dict[str, Figure] = {}
    for words, figure in figures:
        stem = "-".join(re.sub(r"\W+", "_", word) for word in words)[:_LONGEST_STEM]
        named[unused_name(stem, named)] = figure
    return named


def drawn_styles(images: int = _IMAGES) -> tuple[Vectors, dict[str, Vectors]]:
    """The two channel means of generated maps, and those of each layer's output."""
    layers = {"MixStyle": MixStyle(p=1, alpha=_MIXSTYLE_ALPHA), "DSU": DSU(p=1), "CSU": CSU(p=1, alpha=_CSU_ALPHA)}
    means = np.random.default_rng(0).multivariate_normal([0, 0], [[1, _CORRELATION], [_CORRELATION, 1]], images)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        content = torch.randn(images, 2, 4, 4)
        maps = content - content.mean((2, 3), keepdim=True) + torch.from_numpy(means).float()[:, :, None, None]
        return means, {name: statistics(layer.train()(maps))[0].numpy() for name, layer in layers.items()}


def _draws_figure() -> Figure:
    original, drawn = drawn_styles()
    figure, axes = new_figure(1, len(drawn), (2.3, 2.7), sharex=True, sharey=True)
    reach = 1.05 * max(np.abs(each).max() for each in drawn.values())
    for panel, (name, points) in zip(axes[0], drawn.items(), strict=True):
        panel.scatter(*points.T, s=9, color=COLOURS[1], marker="x", linewidths=0.6, alpha=0.8)
        panel.scatter(*original.T, s=5, color=COLOURS[0], linewidths=0, alpha=0.6)
        panel.set(title=f"{name}: r = {_pearson(points):.2f}", xlabel="μ of channel 1")
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach), xticks=[-4, 0, 4], yticks=[-4, 0, 4])
    axes[0, 0].set_ylabel("μ of channel 2")
    legend_above(figure, [key(f"original: r = {_pearson(original):.2f}", COLOURS[0]), key("drawn", COLOURS[1], "x")])
    add_caption(
        figure,
        f"Generated data; no dataset, backbone or training. The channel means of {len(original)} two-channel maps are "
        f"Gaussian, and each of dgbench's layers restyles them once, as one batch (MixStyle α = {_MIXSTYLE_ALPHA}, "
        f"CSU α = {_CSU_ALPHA}). r is the correlation between the two channels.",
    )
    return figure


def _pearson(points: Vectors) -> float:
    return float(pearsonr(*points.T).statistic)


def _examples_figure(run: Run) -> Figure:
    """A column of two images per domain; with many domains, a grid of one each."""
    domains = list(run.data.domains.values())[:_MAX_DOMAINS]
    bands = math.ceil(len(domains) / _MAX_COLUMNS)
    columns, each = math.ceil(len(domains) / bands), 2 if bands == 1 else 1
    side = max(1.2, min(1.5, 7.5 / columns))
    figure, axes = new_figure(bands * each, columns, (max(side, 4 / columns), side + 0.15))
    for panel in axes.flat:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)

    shown = _commonest_class(domains) if run.task.names_one_class else None
    for place, domain in enumerate(domains):
        band, column = divmod(place, columns)
        panels = axes[band * each : (band + 1) * each, column]
        images = _examples(domain, shown or domain.classes[domain.labels.max()], each)
        panels[0].set_title(shortened(domain.name, 18) + ("" if images else "\n(no such image)"), fontsize=8)
        for panel, image in zip(panels, images, strict=False):
            panel.imshow(image, interpolation="none")
            panel.spines[:].set(visible=True, color="0.7")
    what = (
        f"The class {shown} in each domain"
        if shown
        else f"One {run.task.label_noun} of each domain, since they share none"
    )
    if len(domains) < len(run.data.domains):
        what += f" (the first {len(domains)} of {len(run.data.domains)})"
    add_caption(figure, f"{what}: original images, chosen at random. {data_caption(run)}")
    return figure


def _commonest_class(domains: Sequence[Domain]) -> str:
    """The first of those that the most domains have images of."""
    names = [domain.classes[label] for domain in domains for label in np.unique(domain.labels)]
    ((commonest, _),) = Counter(map(name_key, names)).most_common(1)
    return next(name for name in names if name_key(name) == commonest)


def _examples(domain: Domain, class_name: str, count: int) -> list[Image.Image]:
    labels = class_numbers([class_name], domain.classes)
    images: list[Image.Image] = []
    for index in np.random.default_rng(0).permutation(np.flatnonzero(np.isin(domain.labels, labels))).tolist():
        try:
            images.append(domain.images.open(index))
        except UnreadableImage:
            continue
        images[-1].thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        if len(images) == count:
            break
    return images
