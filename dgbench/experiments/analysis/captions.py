"""What a figure says about where it comes from."""

from pathlib import Path

from dgbench.common.errors import listing
from dgbench.runs.rules import RULES
from dgbench.training.plan import Run


def of_data(run: Run) -> str:
    dataset = run.settings.dataset
    place = f" ({dataset.path.name})" if dataset.path and dataset.path.name else ""
    return " ".join([f"Dataset: {dataset.name}{place}.", *run.data.table_notes])


def of_network(run: Run) -> str:
    settings = run.settings
    height, width = settings.dataset.size
    weights = f"pretrained weights {Path(settings.backbone.weights).name}" if run.weights else "random initial weights"
    budget = "smoke, a test whose results mean nothing" if settings.budget == "smoke" else settings.budget
    reduced = "" if settings.budget == "paper" else f" Budget: {budget}."
    return f"Backbone: {settings.backbone.name}, from {weights}; images of {height}×{width}.{reduced}"


def of_training(run: Run, rule: str = "source_val") -> str:
    return (
        f"Trained for {run.settings.train.length} on {listing(run.sources)}, seed {run.settings.seed}; "
        f"weights of the {RULES[rule].wording}."
    )


def of_run(run: Run, rule: str = "source_val") -> str:
    return f"Method: {method_label(run)}, run {run.id}. {of_data(run)} {of_network(run)} {of_training(run, rule)}"


def method_label(run: Run) -> str:
    """With its test-time options, which the run id leaves open."""
    method = run.settings.method
    options = ", ".join(f"{name} {method.options[name]}" for name in method.test_time)
    return f"{method.name} ({options})" if options else method.name


def shortened(name: str, most: int = 24) -> str:
    """A user's name on one line. Its end stays, since names often differ only there."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}"


def domain_label(name: str, held_out: bool) -> str:
    return f"{shortened(name)} (held out)" if held_out else shortened(name)
