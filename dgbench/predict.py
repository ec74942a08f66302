"""`python -m dgbench.predict`: label a folder of images."""

from dgbench.cli.commands.predict import predict_job
from dgbench.cli.run_choice import run_with_changes


def main() -> None:
    run_with_changes("predict", predict_job, ["adapt"])


if __name__ == "__main__":
    main()
