"""Run the conformance checks on a method, with its defaults, on generated images.

  dgbench check method=csu
  dgbench check --config-dir my_folder method=mine method.p=1 only=resumes_exactly

method   the one to check; method.* sets its options
only     one check, or a list of them

The exit status is 1 if any check fails.
"""

import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig

from dgbench.common.errors import UserError
from dgbench.common.plugins import search_in
from dgbench.common.settings import MethodSettings, as_list
from dgbench.config.arguments import prepare_arguments
from dgbench.config.command import EXIT_FAILED_RUN
from dgbench.config.composer import Composer
from dgbench.config.options import method_settings
from dgbench.data.readers.tables import plain


def check_job(config: DictConfig) -> None:
    method, only = _settings(config), plain(config)["only"]
    from dgbench.experiments.conformance.subject import CheckFailed
    from dgbench.experiments.conformance.suite import run_checks

    errors = []
    for outcome in run_checks(method, as_list(only) if only else None):
        print(outcome, flush=True)
        if outcome.error:
            errors.append(outcome.error)
    crashes = [error for error in errors if error.__cause__ or not isinstance(error, CheckFailed)]
    if crashes:
        traceback.print_exception(crashes[0].__cause__ or crashes[0])
    if errors:
        sys.exit(EXIT_FAILED_RUN)
    print(f"{method.name} passes.")


def check_method(
    name: str, *overrides: str, config_dir: Path | str | None = None, only: Sequence[str] | None = None
) -> None:
    """Raise an AssertionError that lists the checks which the method fails.

    `config_dir` holds `method/NAME.yaml`. `overrides` are written as on the command line: "method.p=1".
    """
    from dgbench.experiments.conformance.subject import CheckFailed
    from dgbench.experiments.conformance.suite import run_checks

    folders = [] if config_dir is None else [Path(config_dir).resolve()]
    search_in(Path.cwd(), first=False)
    for folder in folders:
        search_in(folder, first=True)
    config = Composer("check", folders).compose(prepare_arguments([f"method={name}", *overrides]))
    if failures := [outcome for outcome in run_checks(_settings(config), only) if outcome.error]:
        raise CheckFailed("\n".join(map(str, failures))) from failures[0].error


def _settings(config: DictConfig) -> MethodSettings:
    """On the method's own defaults: no recipe has a say."""
    if "method" not in config:
        raise UserError("Name a method, as method=NAME.")
    return method_settings(plain(config)["method"], inherited=lambda _: {})
