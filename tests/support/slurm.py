"""The tests' own Slurm, which .ci/start-slurm starts."""

import os
import subprocess

import pytest


class Slurm:
    def __init__(self, name, monkeypatch):
        conf = os.environ.get("DGBENCH_TEST_SLURM_CONF")
        if not conf:
            pytest.skip("needs a Slurm for tests: export DGBENCH_TEST_SLURM_CONF=$(.ci/start-slurm)")
        for inherited in [key for key in os.environ if key.startswith(("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_"))]:
            monkeypatch.delenv(inherited)
        monkeypatch.setenv("SLURM_CONF", conf)
        self.name = name
        self.arguments = ["hydra/launcher=submitit_slurm", f"hydra.launcher.name={name}"]

    def queued(self):
        return self._run("squeue", "--noheader", "--array", "--format=%i", f"--name={self.name}").split()

    def cancel(self, *options):
        self._run("scancel", f"--name={self.name}", *options)

    def _run(self, *command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
