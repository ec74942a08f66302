"""Tabulate the recorded runs: method × held-out domain, as mean ± sample deviation over seeds.

  dgbench report
  dgbench report dataset=pacs method=erm,csu output=table.tex
  dgbench report rows=dataset columns=method.alpha plot=lines output=alpha.html

runs_dir     where the runs are (default: DGBENCH_RUNS, else ./runs)
format       terminal, markdown, csv, latex or html (default: by the output's suffix, else terminal)
output       a file to write, instead of standard output
bare         true writes only LaTeX's tabular, and figures without title and small print
experiment   the tables of this experiment: of every run that has its settings, and of its last `dgbench reproduce`
rule         which epoch is scored: source_val (default), last, oracle (selected on test data), or all;
             or DomainBed's training_domain, leave_one_domain_out or test_domain (selected on test data)
error        what follows ±: deviation (default), or domainbed for its standard error
domainbed    the folder of a sweep by DomainBed's own code, to read in place of runs_dir
metric       accuracy or any other that the runs recorded (default: their eval.metric), or a list; the costs are
             parameters, training_seconds, seconds_per_epoch, inference_ms and memory_mb
rows         any config key or list of keys (default: method); 'rows=[sources,method]' for single sources
columns      likewise (default: target); also dataset, rule, metric, seed, part, severity
worst        true adds each seed's worst held-out domain
ablation     true gives each line a tick for each part that is on, in place of its name
baseline     the method that differences are taken from (default: erm), or none
choose       keys whose swept values are chosen among, on source data
choose_by    source_val (default) or source_holdout
published    false hides the papers' values
published_as line (default), under each row; or column, beside the rules of rule=all
plot         lines, bars, distribution, timing or curves
plot_along   the key on its x-axis (default: the first of the columns)
names        other display names, as 'names={csu:Ours}'; or raw, for the ids

Any other KEY=VALUE keeps only the runs that have that value, or one of several: seed=0,1
"""

import gc
import logging
import sys

from dgbench.common.errors import UserError, listing
from dgbench.config.command import Command, run_command

log = logging.getLogger("dgbench.report")


def write_report(command: Command) -> None:
    from dgbench.experiments.results import read_results

    report, options, view = read_results(command)

    from dgbench.reports.formats import FORMATS, render, save_tables
    from dgbench.reports.sheet import print_sheets

    output = options.output.expanduser() if options.output else None
    form = options.format or FORMATS.get(output.suffix.lower() if output else "", "terminal")
    if output and output.suffix.lower() in (".png", ".pdf", ".svg", ".jpg"):
        raise UserError(
            f"output={output} would hold the table. Name it as {output.stem}.md; a plot is saved beside it."
        )
    if view.plot and output is None and form != "html":
        raise UserError("A plot is saved beside the table's file. Name one, as output=table.md.")
    if output is not None:
        log.info("Wrote %s", listing(save_tables(report, form, output, options.bare), limit=10))
        for name, figure in report.figures.items():
            from dgbench.reports.figure import save_figure

            files = save_figure(figure, output.with_name(f"{output.stem}-{name}"), options.bare)
            log.info("Wrote %s", " and ".join(map(str, files)))
    elif form == "terminal":
        print_sheets(report.all_sheets)
    else:
        sys.stdout.write(render(report, form, options.bare))


if __name__ == "__main__":
    gc.disable()  # records are millions of small objects, which the collector would scan again and again
    try:
        run_command(write_report, __doc__)
    finally:
        gc.enable()
