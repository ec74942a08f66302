"""Train the runs that an experiment lacks, and render its tables and figures.

  dgbench reproduce                                         list the experiments
  dgbench reproduce experiment=csu_table1 dry_run=true      the runs, the time and the disk
  dgbench reproduce experiment=csu_table1 budget=laptop 'methods=[erm,csu]' 'seeds=[0,1,2]'

experiment     a name, a YAML file of your own, a list of them, or all
budget         paper (default), laptop or smoke
seeds, methods, datasets, trials, draws
               replace the experiment's own
dry_run        true trains nothing
skip_missing   true leaves out the datasets that you do not have
runs_dir       where the runs are (default: DGBENCH_RUNS, else ./runs)
output         the folder for the experiments' tables and figures (default: runs_dir/experiments)
bare           true writes only LaTeX's tabular, and figures without title and small print
verify         true trains every finished run again, keeps the stored ones, and says which cells match
own_code       an experiment's folder, to run the code that it carries

Any key of `dgbench train` applies to every run. hydra/launcher=joblib or submitit_slurm runs them in parallel.
"""

from dgbench.common.errors import RunFailed
from dgbench.config.command import Command, run_command
from dgbench.config.composer import Composer
from dgbench.training.launch import require_scores


def reproduce(command: Command) -> None:
    from dgbench.experiments.reproduction import Reproduction

    reproduction = Reproduction(Composer(command.config_dirs), command)
    runs, table = reproduction.run()
    require_scores([run.stored_record() for run in runs], reproduction.runs_dir)
    if "verdict" not in table:
        return
    if differing := (table.verdict == "differs").sum():
        raise RunFailed(f"{differing} of {len(table)} cells differ from the stored ones.")
    if not (table.verdict == "matches").any():
        raise RunFailed("No cell was compared. Name all the seeds and trials of at least one stored cell.")


if __name__ == "__main__":
    run_command(reproduce, __doc__)
