"""`python -m dgbench.reproduce`: train what an experiment lacks, and render its tables and figures."""

import sys

from dgbench.cli.app import run_command
from dgbench.cli.commands.reproduce import reproduce_job
from dgbench.cli.foreign_arguments import split_arguments


def main() -> None:
    given = sys.argv[1:]
    sys.argv[1:], changes = split_arguments("reproduce", given)
    run_command("reproduce", lambda config: reproduce_job(config, changes, given))


if __name__ == "__main__":
    main()
