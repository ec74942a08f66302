"""`python -m dgbench.analyze`: figures of one finished run's styles, features and errors."""

from dgbench.cli.app import run_command
from dgbench.cli.commands.analyze import analyze_job


def main() -> None:
    run_command("analyze", analyze_job)


if __name__ == "__main__":
    main()
