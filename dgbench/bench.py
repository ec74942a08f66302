"""`python -m dgbench.bench`: dgbench's speed on this machine, beside the conventional way's."""

from dgbench.cli.app import run_command
from dgbench.cli.commands.bench import bench_job


def main() -> None:
    run_command("bench", bench_job)


if __name__ == "__main__":
    main()
