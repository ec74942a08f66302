"""`python -m dgbench.report`: tabulate the recorded runs."""

import sys

from dgbench.cli.app import run_command
from dgbench.cli.foreign_arguments import split_arguments
from dgbench.cli.report_job import report_job


def main() -> None:
    sys.argv[1:], filters = split_arguments("report", sys.argv[1:])
    run_command("report", lambda config: report_job(config, filters))


if __name__ == "__main__":
    main()
