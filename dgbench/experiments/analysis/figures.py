"""The papers' figures that need images or weights. Each takes an experiment's runs, and gives file stem → figure."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from dgbench.experiments.analysis import captions
from dgbench.experiments.analysis.correlation_figure import correlation_figure
from dgbench.experiments.analysis.draws_figure import draws_figure
from dgbench.experiments.analysis.examples_figure import examples_figure
from dgbench.experiments.analysis.probe import aligned_positions, observe
from dgbench.experiments.analysis.sample import sample_images
from dgbench.experiments.analysis.style_figure import styles_by_model
from dgbench.experiments.analysis.trained import trained_method
from dgbench.experiments.analysis.tsne_figure import tsne_figure
from dgbench.reports.records import grouped, unused_name
from dgbench.training.assembly import Assembly
from dgbench.training.plan import Run

#: Where the CSU paper measures, and ConstStyle's last layer on PACS.
_PAPERS_POSITION = 3
_LONGEST_STEM = 120


def style_draws(runs: Sequence[Run] = ()) -> dict[str, Figure]:
    return {"style_draws": draws_figure()}


def style_correlation(runs: Sequence[Run]) -> dict[str, Figure]:
    """Of the first run's initial backbone, on all the domains of its dataset. Nothing need be trained."""
    if not runs:
        return {}
    run = runs[0]
    assembly, sample = Assembly(run, on_images=True), sample_images(run, names=list(run.data.domains))
    styles = observe(assembly, assembly.method(training=False), sample.images, [_PAPERS_POSITION]).styles
    images = replace(sample, from_training=0).description  # these weights have seen none of them
    caption = f"{images} {captions.of_data(run)} {captions.of_network(run)} Not trained on this dataset."
    return {"style_correlation": correlation_figure(styles, caption)}


def domain_examples(runs: Sequence[Run]) -> dict[str, Figure]:
    """One figure per dataset. Nothing need be trained."""
    groups = grouped(runs, _dataset).values()
    return _named((["domain_examples", run.settings.dataset.name], examples_figure(run)) for run, *_ in groups)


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


def _tsne(run: Run) -> Figure:
    assembly, sample = Assembly(run, on_images=True), sample_images(run)
    features = observe(assembly, trained_method(assembly), sample.images).features
    return tsne_figure(features, sample, captions.of_run(run), "identity" if run.is_retrieval else "class")


def _side_by_side(runs: Sequence[Run]) -> Figure:
    """All at the last position where one of them aligns."""
    assemblies = [Assembly(run, on_images=True) for run in runs]
    methods = [trained_method(assembly) for assembly in assemblies]
    aligned = [positions[-1] for method in methods if (positions := aligned_positions(method.network))]
    position = aligned[0] if aligned else _PAPERS_POSITION
    samples = [sample_images(run) for run in runs]  # the same images, at each run's own size
    models = [
        (captions.method_label(assembly.run), observe(assembly, method, sample.images, [position]).styles[0])
        for assembly, method, sample in zip(assemblies, methods, samples, strict=True)
    ]
    models.sort(key=lambda model: model[1].unified is not None)
    setups = grouped(runs, lambda run: (captions.of_network(run), captions.of_training(run))).values()
    caption = [captions.of_data(runs[0])]
    for group in setups:
        whose = f"For {', '.join(run.settings.method.name for run in group)}. " if len(setups) > 1 else ""
        caption.append(f"{whose}{captions.of_network(group[0])} {captions.of_training(group[0])}")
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
