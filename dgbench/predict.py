"""`python -m dgbench.predict`: label a folder of images."""

from dgbench.cli.commands.predict import TRAIN_KEYS, predict_job
from dgbench.cli.run_choice import run_with_changes


def main() -> None:
    run_with_changes("predict", predict_job, TRAIN_KEYS)


if __name__ == "__main__":
    main()
