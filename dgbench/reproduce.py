"""`python -m dgbench.reproduce`: train what an experiment lacks, and render its tables and figures."""

import sys

from dgbench.cli.app import run_with_words
from dgbench.cli.commands.reproduce import reproduce_job
from dgbench.config.foreign_keys import split_arguments


def main() -> None:
    own, _ = split_arguments("reproduce", sys.argv[1:])
    run_with_words("reproduce", reproduce_job, own)


if __name__ == "__main__":
    main()
