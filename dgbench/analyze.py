"""`python -m dgbench.analyze`: figures of one finished run's styles, features and errors."""

from dgbench.cli.analyze_job import analyze_job
from dgbench.cli.app import run_command


def main() -> None:
    run_command("analyze", analyze_job)


if __name__ == "__main__":
    main()
