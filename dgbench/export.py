"""`python -m dgbench.export`: write a run's model as ONNX."""

from dgbench.cli.commands.export import export_job
from dgbench.cli.run_choice import run_with_changes


def main() -> None:
    run_with_changes("export", export_job)


if __name__ == "__main__":
    main()
