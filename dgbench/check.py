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

from dgbench.common.errors import UserError
from dgbench.common.plugins import importable
from dgbench.common.settings import MethodSettings, Names, Section, TaskSettings
from dgbench.config.command import EXIT_FAILED_RUN, Command, run_command
from dgbench.config.composer import Composer
from dgbench.config.keys import require_single_values, under
from dgbench.config.options import method_settings, task_settings


class Options(Section):
    only: Names | None = None


def check(command: Command) -> None:
    only = command.options(Options, also=["method"]).only
    method, task = _settings(command)
    from dgbench.experiments.conformance import CheckFailed, run_checks

    errors = []
    for outcome in run_checks(method, task, only):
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
    from dgbench.experiments.conformance import CheckFailed, run_checks

    command = Command.parse([f"method={name}", *overrides, *([f"--config-dir={config_dir}"] if config_dir else [])])
    options = command.options(Options, also=["method"])
    with importable(command.config_dirs):
        failures = [outcome for outcome in run_checks(*_settings(command), only or options.only) if outcome.error]
    if failures:
        raise CheckFailed("\n".join(map(str, failures))) from failures[0].error


def _settings(command: Command) -> tuple[MethodSettings, TaskSettings]:
    """On the method's own defaults: no recipe has a say."""
    if not command.keys.get("method"):
        raise UserError("Name a method, as method=NAME.")
    require_single_values(keys := under(command.keys, "method"))
    values = Composer(command.config_dirs).values(keys)
    return method_settings(values["method"], inherited=lambda _: {}), task_settings(values["task"])


if __name__ == "__main__":
    run_command(check, __doc__)
