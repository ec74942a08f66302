"""Train a sweep, and average its runs' weights into a new run. Source validation chooses the average.

  dgbench merge dataset=pacs recipe=finetune_vit method=erm train.lr=1e-5,3e-5,5e-5
  dgbench merge how=wise dataset=pacs recipe=finetune_vit method=erm

how   diwa (default): the runs of one method, held-out set and seed, as far as they help
      uniform: all of those
      wise: each run, and the network that it started from; it needs train.probe_first=true

All other keys are those of `dgbench train`. Runs that are finished are not trained again.
"""

from dgbench.config.command import Command, run_command
from dgbench.config.composer import Composer
from dgbench.training.sweep import Sweep


def merge(command: Command) -> None:
    keys = dict(command.keys)
    how = keys.pop("how", "diwa")
    runs = Sweep(Composer(command.config_dirs), keys, command.multirun).merge(how)

    from dgbench.training.summary import print_summary

    print_summary(runs, [run.stored_record() for run in runs])


if __name__ == "__main__":
    run_command(merge, __doc__)
