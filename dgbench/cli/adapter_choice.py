"""`adapt=` for `predict` and `evaluate`, which have no source images to choose its options on."""

import logging
import sys

from dgbench.cli.run_choice import Changes, RunChoice
from dgbench.common.errors import UserError
from dgbench.common.settings import AdaptSettings
from dgbench.config.adapt_options import adapt_settings
from dgbench.config.arguments import own_config_dirs
from dgbench.config.composer import Composer
from dgbench.reports.records import as_settings
from dgbench.runs.folder import find_run

log = logging.getLogger(__name__)


def chosen_adapter(changes: Changes, run: RunChoice) -> AdaptSettings | None:
    """With one value for each option: that which `dgbench train` chose for this run, or else the first."""
    given = {key: values for key, values in changes.items() if key.partition(".")[0] == "adapt"}
    if not given:
        return None
    if several := [key for key, values in given.items() if len(values) > 1]:
        raise UserError(f"{several[0]} has several values. Give one; `dgbench train -m` compares several.")
    composer = Composer("train", own_config_dirs(sys.argv[1:]))
    settings = adapt_settings(composer.values([f"{key}={value}" for key, (value,) in given.items()])["adapt"])
    if settings is None or len(settings.candidates) == 1:
        return settings
    records = find_run(run.run or "", run.runs_dir.expanduser())[0].finished_records()
    chosen = [
        each.scores[run.rule].adapted_with for each in records if each.config.get("adapt") == settings.as_config()
    ]
    options = next(filter(None, chosen), settings.candidates[0])
    why = "as source validation chose" if chosen else f"its default; `dgbench train adapt={settings.name}` chooses one"
    log.info("Adapting by %s with %s, %s.", settings.name, " ".join(as_settings(options)), why)
    return settings.model_copy(update={"options": {name: (value,) for name, value in options.items()}})
