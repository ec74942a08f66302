"""`python -m dgbench.report`: tabulate the recorded runs."""

from dgbench.cli.app import run_command
from dgbench.cli.report_job import report_job


def main() -> None:
    run_command("report", report_job)


if __name__ == "__main__":
    main()
