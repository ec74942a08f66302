"""The job of `dgbench check`, and the same as a function for users' own tests."""

import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from hydra import compose, initialize_config_dir
from omegaconf import DictConfig

from dgbench.cli.app import EXIT_FAILED_RUN, plain
from dgbench.cli.arguments import prepare_arguments, search_path
from dgbench.config import CONFIG_DIR
from dgbench.config.method_options import method_settings
from dgbench.settings import MethodSettings, as_list


def check_job(config: DictConfig) -> None:
    method, only = _settings(config), plain(config)["only"]
    from dgbench.conformance.subject import CheckFailed
    from dgbench.conformance.suite import run_checks

    errors = []
    for outcome in run_checks(method, only and as_list(only)):
        print(outcome, flush=True)
        errors += [outcome.error] if outcome.error else []
    if crashes := [
        error.__cause__ or error for error in errors if error.__cause__ or not isinstance(error, CheckFailed)
    ]:
        traceback.print_exception(crashes[0])
    if errors:
        sys.exit(EXIT_FAILED_RUN)
    print(f"{method.name} passes.")


def check_method(
    name: str, *overrides: str, config_dir: Path | str | None = None, only: Sequence[str] | None = None
) -> None:
    """Raise an AssertionError that lists the checks which the method fails.

    `config_dir` holds `method/NAME.yaml`. `overrides` are written as on the command line: "method.p=1".
    """
    from dgbench.conformance.subject import CheckFailed
    from dgbench.conformance.suite import run_checks

    folders = [] if config_dir is None else [Path(config_dir).resolve()]
    arguments = prepare_arguments([f"method={name}", *overrides], folders)
    with initialize_config_dir(str(CONFIG_DIR), version_base="1.3"):
        config = compose("check", [*arguments, search_path(folders)])
    if failures := [outcome for outcome in run_checks(_settings(config), only) if outcome.error]:
        raise CheckFailed("\n".join(map(str, failures))) from failures[0].error


def _settings(config: DictConfig) -> MethodSettings:
    """On the method's own defaults: no recipe has a say."""
    return method_settings(plain(config)["method"], inherited=lambda _: {})
