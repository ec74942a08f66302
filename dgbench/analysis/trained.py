"""A finished run's method, with the weights that a selection rule kept."""

from dgbench.engine.assembly import Assembly
from dgbench.errors import UserError
from dgbench.methods import Method
from dgbench.runs.checkpoint import load_tensors
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import DamagedFile


def trained_method(assembly: Assembly, rule: str = "source_val", folder: RunFolder | None = None) -> Method:
    """`folder` is where the run lies, if it was moved out of its `runs_dir`."""
    path = (folder or assembly.run.folder).weights(rule)
    try:
        tensors = load_tensors(path)[0]
    except DamagedFile:
        raise UserError(f"{path} is absent or damaged. Restore it, or train the run again with rerun=true.") from None
    method = assembly.method(training=False)
    try:
        method.load_state_dict(tensors)
    except RuntimeError:
        raise UserError(f"{path} holds the weights of another network. Train the run again with rerun=true.") from None
    return method.eval()
