from functools import cache

from dgbench.common.places import CONFIG_DIR
from dgbench.config.command import Command
from dgbench.config.composer import Composer
from dgbench.training.plan import Planner


def names(group):
    """Every config of a group, so that a new one is tested without being listed."""
    return sorted(path.stem for path in (CONFIG_DIR / group).glob("*.yaml"))


def settings_for(*words):
    command = Command.parse(words)
    composer = Composer(command.config_dirs) if command.config_dirs else _composer_of_our_files()
    return composer.settings(command.keys)


@cache
def _composer_of_our_files():
    """It reads each of them once."""
    return Composer()


def dataset_for(*words):
    return Planner().dataset(settings_for(*words, "backbone.weights=none"))


def run_for(*words):
    (run,) = Planner().runs(settings_for(*words))
    return run
