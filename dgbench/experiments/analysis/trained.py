"""A finished run's method, with the weights that a selection rule kept."""

from dgbench.methods import Method
from dgbench.runs.folder import RunFolder, require_whole_weights
from dgbench.runs.tensors import load_weights
from dgbench.training.assembly import Assembly


def trained_method(assembly: Assembly, rule: str = "source_val", folder: RunFolder | None = None) -> Method:
    """`folder` is where the run lies, if it was moved out of its `runs_dir`."""
    method = assembly.method(training=False)
    folder = folder or assembly.run.folder
    training = folder.read_training()
    require_whole_weights(folder, rule, training.file_hashes if training else {})
    load_weights(method, folder.weights(rule))
    return method.eval()
