"""`python -m dgbench.merge`: average the weights of several runs."""

import sys

from dgbench.cli.app import run_with_words
from dgbench.cli.commands.merge import merge_job
from dgbench.config.foreign_keys import split_arguments


def main() -> None:
    run_with_words("merge", merge_job, split_arguments("merge", sys.argv[1:])[0])


if __name__ == "__main__":
    main()
