"""The step of scoring that measures when to believe the model."""

from dgbench.cautions import caution
from dgbench.engine.assembly import Assembly
from dgbench.engine.trust.stored import Trust, trust_file
from dgbench.methods import Method
from dgbench.runs.checkpoint import load_weights


def keep_trust(assembly: Assembly, method: Method, rule: str) -> None:
    """At this score's test-time options, and at those that selected the epoch, which loading may fall back on."""
    if assembly.run.is_retrieval:
        return
    settings, weights = assembly.run.settings.method, assembly.run.folder.weights(rule)
    scored = trust_file(weights, {name: settings.options[name] for name in settings.test_time})
    selecting = trust_file(weights, {name: settings.options[other] for name, other in settings.test_time.items()})
    try:
        if not scored.is_file():
            Trust.measure(assembly.task, method, assembly.sources).save(scored)
        if not selecting.is_file():
            as_in_training = assembly.method(training=True)
            load_weights(as_in_training, weights)
            Trust.measure(assembly.task, as_in_training, assembly.sources).save(selecting)
    except (RuntimeError, ValueError) as error:  # a user's own forward may not suit it, and the score stands without
        caution(f"The model could not be calibrated ({error}), so `predict` will flag no unfamiliar images.")
