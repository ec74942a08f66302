from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import prepare_arguments
from dgbench.config.composer import Composer
from dgbench.config.resolve import load_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.training.plan import plan_runs


def names(group):
    """Every config of a group, so that a new one is tested without being listed."""
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


def settings_for(*overrides):
    return load_settings(Composer("train").values(prepare_arguments(overrides)))


def dataset_for(*overrides):
    settings = settings_for(*overrides, "backbone.weights=none")
    return LoadedDataset(settings.dataset, settings.data_root, settings.cache_dir)


def run_for(*overrides):
    (run,) = plan_runs(settings_for(*overrides))
    return run
