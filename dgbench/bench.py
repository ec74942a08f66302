"""Time dgbench beside the conventional way: textbook layers, a PIL DataLoader, NCHW and scikit-learn's mixture.
It needs no data, and takes about 20 minutes on two cores. Leave the machine alone meanwhile.

  dgbench bench
  dgbench bench 'only=[refit,digits]' rounds=3

only      one or more of: layers, wide, refit, pacs, digits, startup, scaling
rounds    how often each contender takes its turn (default 7)
size      full (default), or smoke: tiny, to see that it runs
device    auto (default), cpu, mps, cuda or cuda:N
output    the JSON file (default bench.json)
"""

import logging
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field
from rich.console import Console

from dgbench.common.files import output_file
from dgbench.common.settings import Count, Section, SpeedSettings, as_list
from dgbench.config.command import EXIT_FAILED_RUN, Command, run_command
from dgbench.runs.provenance import software

log = logging.getLogger("dgbench.bench")

Case = Literal["layers", "wide", "refit", "pacs", "digits", "startup", "scaling"]


class Options(Section):
    only: Annotated[tuple[Case, ...], BeforeValidator(as_list), Field(min_length=1)] = get_args(Case)
    rounds: Count = 7
    size: Literal["full", "smoke"] = "full"
    device: str = "auto"
    output: Path = Path("bench.json")


def bench(command: Command) -> None:
    options = command.options(Options)
    output = output_file(options.output, ".json")

    from dgbench.experiments.benchmark.contest import Benchmark, as_table
    from dgbench.experiments.benchmark.suite import SIZES, Suite
    from dgbench.training.device import choose_runtime

    runtime = choose_runtime(options.device, "fp32", SpeedSettings(keep_memory=False))
    hardware = runtime.hardware()
    with TemporaryDirectory(prefix="dgbench-") as folder:
        suite = Suite(runtime, SIZES[options.size], options.rounds, Path(folder))
        figures = [figure for case in dict.fromkeys(options.only) for figure in getattr(suite, case)()]

    screen = Console(width=None if sys.stdout.isatty() else 160)
    screen.print(as_table(figures))
    caveat = " At size=smoke the figures mean nothing." if options.size == "smoke" else ""
    print(f"\n{hardware['name']}, {hardware['threads']} threads; generated images.{caveat}")
    asked = options.model_dump(mode="json", exclude={"output"})
    found = Benchmark(options=asked, hardware=hardware, software=software(), figures=figures, contests=suite.contests)
    found.save(output)
    log.info("Saved with every round's times in %s", output)
    if any(contest.failures for contest in suite.contests.values()):
        sys.exit(EXIT_FAILED_RUN)


if __name__ == "__main__":
    run_command(bench, __doc__)
