defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

runs_dir: ${oc.env:DGBENCH_RUNS,runs}
format: null
output: null
bare: false
domainbed: null

rule: null
metric: null
rows: null
columns: null
worst: null
error: null
baseline: null
choose: null
choose_by: null
published: null
published_as: null
plot: null
plot_along: null
names: null

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    app_name: dgbench report
    template: |
      Tabulate the recorded runs: method × held-out domain, as mean ± sample deviation over seeds.

        dgbench report
        dgbench report dataset=pacs method=erm,csu output=table.tex
        dgbench report rows=dataset columns=method.alpha plot=lines output=alpha.html

      runs_dir     where the runs are (default: DGBENCH_RUNS, else ./runs)
      format       terminal, markdown, csv, latex or html (default: by the output's suffix, else terminal)
      output       a file to write, instead of standard output
      bare         true writes only LaTeX's tabular, and figures without title and small print
      experiment   the tables of this experiment, as `dgbench reproduce` last planned it
      rule         which epoch is scored: source_val (default), last, oracle (selected on test data), or all;
                   or DomainBed's training_domain, leave_one_domain_out or test_domain (selected on test data)
      error        what follows ±: deviation (default), or domainbed for its standard error
      domainbed    the folder of a sweep by DomainBed's own code, to read in place of runs_dir
      metric       accuracy or any other that the runs recorded (default: their eval.metric), seconds_per_epoch, or a list
      rows         any config key or list of keys (default: method)
      columns      likewise (default: target); also rule, metric, seed, part, severity
      worst        true adds each seed's worst held-out domain
      baseline     the method that differences are taken from (default: erm), or none
      choose       keys whose swept values are chosen among, on source data
      choose_by    source_val (default) or source_holdout
      published    false hides the papers' values
      published_as line (default), under each row; or column, beside the rules of rule=all
      plot         lines, bars, distribution, timing or curves
      plot_along   the key on its x-axis (default: the first of the columns)
      names        other display names, as 'names={csu:Ours}'; or raw, for the ids

      Any other KEY=VALUE keeps only the runs that have that value, or one of several: seed=0,1
