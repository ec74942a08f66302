"""`python -m dgbench.train`: train a method on some domains, and score it on the held-out ones."""

from dgbench.cli.app import run_command
from dgbench.cli.commands.train import train_job


def main() -> None:
    run_command("train", train_job)


if __name__ == "__main__":
    main()
