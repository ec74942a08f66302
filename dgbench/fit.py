"""From labelled images to a model for the next site, with the score to expect there.

  dgbench fit images=sites.csv output=model
  dgbench predict run=model images=new_site

images        a <domain>/<class>/<image> tree, or a manifest; with one domain, the score covers no new site
output        the folder for model.onnx, card.html and fit.json (default: model, unless that is of other images)
minutes       the budget for all of it but downloads (default: 10). Ctrl-C writes the best model so far
unrestricted  true uses only pretrained weights whose makers allow any use
eval.metric   what to optimise (default: the task's first metric; balanced_accuracy if a class is rare)
dataset.KEY, task, seed, device, precision, cache_dir, runs_dir
              as in `dgbench train`
"""

from time import monotonic

from dgbench.common.text import command_line, show
from dgbench.config.command import Command, run_command
from dgbench.config.composer import Composer
from dgbench.fitting.request import fit_request


def fit(command: Command) -> None:
    started = monotonic()
    options, keys = fit_request(command)

    from dgbench.fitting.card import in_a_sentence
    from dgbench.fitting.shipping import fit_and_ship

    record = fit_and_ship(Composer(command.config_dirs), keys, options, started)
    predict = command_line(["dgbench", "predict", f"run={options.output}", "images=FOLDER"])
    show(f"{in_a_sentence(record)}\nRead {options.output / 'card.html'}, and use the model with:\n  {predict}")


if __name__ == "__main__":
    run_command(fit, __doc__)
