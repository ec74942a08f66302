"""`python -m dgbench.runs`: list the runs with their status, cause of failure and size."""

from dgbench.cli.app import run_command
from dgbench.cli.commands.runs import runs_job

if __name__ == "__main__":
    run_command("runs", runs_job)
