"""`python -m dgbench.analyze`: figures of one finished run's styles, features and errors."""

import sys

from dgbench.cli.analyze_job import analyze_job, with_run_as_text
from dgbench.cli.app import run_command


def main() -> None:
    sys.argv[1:] = map(with_run_as_text, sys.argv[1:])
    run_command("analyze", analyze_job)


if __name__ == "__main__":
    main()
