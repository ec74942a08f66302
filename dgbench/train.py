"""Train a method on some domains, and score it on the held-out ones.

  dgbench train                                       ConstStyle on generated digits
  dgbench train method=csu dataset=pacs budget=laptop target=sketch
  dgbench train dataset=folder dataset.path=my_images  a <domain>/<class>/<image> tree
  dgbench train -m method=erm,conststyle seed=0,1,2    a sweep
  dgbench train -m seed=0,1 hydra/launcher=joblib      in parallel; or submitit_slurm

Choose with GROUP=NAME (backbone also takes any timm model's name):

{groups}

Set any key with KEY=VALUE. The usual ones:

  target, holdout, sources, seed, device, precision, rerun
  method.positions, method.p, method.alpha, method.clusters
  dataset.path, dataset.domains, dataset.image_size, backbone.weights
  train.epochs, train.batch_size, train.lr, eval.metric, eval.oracle
  data_root, cache_dir, runs_dir

print_config=true prints every setting as it would be used. --hydra-help lists the flags.
"""

from hydra.types import RunMode
from omegaconf import OmegaConf

from dgbench.common.errors import UserError
from dgbench.common.places import CONFIG_DIR
from dgbench.config.command import Command, run_command
from dgbench.config.composer import Composer
from dgbench.config.keys import require_single_values
from dgbench.training.launch import Launcher, require_scores
from dgbench.training.sweep import Sweep


def train(command: Command) -> None:
    composer, keys = Composer(command.config_dirs), command.keys
    if command.shown_config is not None:
        _print_config(composer, command)
        return
    if not command.multirun and composer.hydra(keys).mode != RunMode.MULTIRUN:
        require_single_values(keys, "Add -m to sweep over them")
        if Launcher.of(composer, keys).kind != "here":
            raise UserError("hydra/launcher only acts in a sweep. Add -m, also for a single configuration.")
    sweep = Sweep(composer, keys, command.multirun)
    if records := sweep.train():
        from dgbench.training.summary import print_summary

        print_summary(sweep.runs, records)
        require_scores(records, sweep.runs[0].settings.runs_dir)


def _print_config(composer: Composer, command: Command) -> None:
    """As the files compose it, where `print_config=true` shows it filled in."""
    require_single_values(command.keys)
    config = OmegaConf.create(composer.values(command.keys))
    if part := command.shown_config:
        config = OmegaConf.select(OmegaConf.merge(config, {"hydra": composer.hydra(command.keys)}), part)
        if config is None:
            raise UserError(f"The config holds nothing under {part}. Leave out -p to see all of it.")
    print(OmegaConf.to_yaml(config) if OmegaConf.is_config(config) else config)


def _help() -> str:
    folders = sorted(each for each in CONFIG_DIR.iterdir() if each.is_dir() and each.name != "experiment")
    groups = [f"{folder.name}: {', '.join(sorted(file.stem for file in folder.glob('*.yaml')))}" for folder in folders]
    return __doc__.format(groups="\n".join(groups))


if __name__ == "__main__":
    run_command(train, _help(), takes_cfg=True)
