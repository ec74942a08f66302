"""`python -m dgbench.report`: tabulate the recorded runs."""

import gc
import sys

from dgbench.cli.app import run_with_words
from dgbench.cli.commands.report import report_job
from dgbench.config.foreign_keys import split_arguments


def main() -> None:
    own, _ = split_arguments("report", sys.argv[1:])
    gc.disable()  # records are millions of small objects, which the collector would scan again and again
    try:
        run_with_words("report", report_job, own)
    finally:
        gc.enable()


if __name__ == "__main__":
    main()
