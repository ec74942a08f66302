"""`python -m dgbench.train`: train a method on some domains, and score it on the held-out ones."""

import sys

from dgbench.cli.app import run_with_words
from dgbench.cli.commands.train import train_job


def main() -> None:
    run_with_words("train", train_job, sys.argv[1:])


if __name__ == "__main__":
    main()
