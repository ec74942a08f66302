"""`python -m dgbench.report`: tabulate the recorded runs."""

import gc
import sys

from dgbench.cli.app import run_command
from dgbench.cli.commands.report import report_job
from dgbench.cli.foreign_arguments import split_arguments


def main() -> None:
    sys.argv[1:], filters = split_arguments("report", sys.argv[1:])
    gc.disable()  # records are millions of small objects, which the collector would scan again and again
    try:
        run_command("report", lambda config: report_job(config, filters))
    finally:
        gc.enable()


if __name__ == "__main__":
    main()
