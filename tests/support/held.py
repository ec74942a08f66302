"""A ConstStyle that stops in its second epoch for as long as a test wants, so that no test races against training."""

from tests.support.commands import wait_until

_METHOD = """
import os, time
from pathlib import Path
from dgbench.methods.conststyle import ConstStyleMethod

class Held(ConstStyleMethod):
    def __init__(self, context, clusters, **options):
        super().__init__(context, clusters=clusters, **options)
        self.gate = Path(f"hold-{clusters}")

    def begin_epoch(self, epoch):
        super().begin_epoch(epoch)
        if epoch == 1 and self.gate.exists():
            self.gate.with_suffix(".pid").write_text(f"{os.getpid()}\\n")
            while self.gate.exists():
                time.sleep(0.05)
"""


class Gate:
    """Until it is opened, it holds the runs with `method.clusters=2`."""

    def __init__(self, folder):
        own = folder / "own"
        (own / "method").mkdir(parents=True)
        (own / "method/held.yaml").write_text("defaults: [conststyle, _self_]\nname: held\n_target_: held_method.Held")
        (own / "held_method.py").write_text(_METHOD)
        self.arguments = ["--config-dir", own, "method=held"]
        self._file = folder / "hold-2"
        self._file.touch()

    def held_process(self, command):
        pid = self._file.with_suffix(".pid")
        wait_until(lambda: pid.exists() and pid.read_text().endswith("\n"), command)
        return int(pid.read_text())

    def open(self):
        self._file.unlink(missing_ok=True)
