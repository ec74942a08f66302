"""`python -m dgbench.check`: the conformance checks that all of dgbench's methods pass, for your own."""

from dgbench.cli.app import run_command
from dgbench.cli.commands.check import check_job, check_method

__all__ = ["check_method"]


def main() -> None:
    run_command("check", check_job)


if __name__ == "__main__":
    main()
