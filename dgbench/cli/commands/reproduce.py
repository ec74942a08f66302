"""`dgbench reproduce`: calls `api.reproduce`, which prints the tables."""

from dgbench import api


def reproduce_job(words: list[str]) -> None:
    api.reproduce(*words, as_command=True)
