"""`dgbench merge`: calls `api.merge`, and prints the table."""

from dgbench import api
from dgbench.cli.commands.train import print_tables, say_how_to_use


def merge_job(words: list[str]) -> None:
    how = next((word.removeprefix("how=") for word in reversed(words) if word.startswith("how=")), "diwa")
    runs = api.merge(*(word for word in words if not word.startswith("how=")), how=how, as_command=True)
    print_tables([run.stored for run in runs], swept=[])
    for run in runs:
        if not run.targets:
            say_how_to_use(run.stored)
