"""`python -m dgbench.evaluate`: score a run on another domain, dataset or α."""

from dgbench.cli.commands.evaluate import TRAIN_KEYS, evaluate_job
from dgbench.cli.run_choice import run_with_changes


def main() -> None:
    run_with_changes("evaluate", evaluate_job, TRAIN_KEYS)


if __name__ == "__main__":
    main()
