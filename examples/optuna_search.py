"""Search CSU's settings with Optuna, and give up on weak trials early. Run it as `python optuna_search.py`.

Only source validation steers the search. Every finished trial records its held-out score, but only the
best trial's is read.
"""

from typing import Any

import optuna

from dgbench import api


def search(trials: int = 12, budget: str = "laptop") -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        def report(line: dict[str, Any]) -> None:
            trial.report(line["val_accuracy"], line["step"])
            if trial.should_prune():
                raise optuna.TrialPruned

        settings = {
            "train.lr": trial.suggest_float("train.lr", 1e-5, 1e-1, log=True),
            "method.p": trial.suggest_float("method.p", 0.1, 0.9),
        }
        (run,) = api.train(method="csu", target="photo", budget=budget, overrides=settings, on_evaluation=report)
        return run.val_accuracy or 0.0  # None if it diverged

    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=1),
    )
    study.optimize(objective, n_trials=trials)
    # This run is finished, so the call only reads its record.
    (best,) = api.train(method="csu", target="photo", budget=budget, overrides=study.best_params)
    print(f"{study.best_params}: {best.val_accuracy:.1f}% on source validation, {best.accuracy:.1f}% held out")
    return study


if __name__ == "__main__":
    search()
