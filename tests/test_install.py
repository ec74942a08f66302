"""dgbench installed outside the checkout. Its dependencies are borrowed from this environment."""

import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.commands import CHECKOUT


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", folder, CHECKOUT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_the_demo_from_an_empty_folder(tmp_path, source):
    venv.create(tmp_path / "env", with_pip=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--no-deps", source(tmp_path)], check=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    (tmp_path / "empty").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("DGBENCH", "PYTHON"))}
    command = [tmp_path / "env/bin/dgbench", "train", "target=sign", f"cache_dir={tmp_path / 'cache'}"]
    result = subprocess.run(command, cwd=tmp_path / "empty", env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "demo: accuracy on the held-out domain" in result.stdout
    assert len(list((tmp_path / "empty/runs").rglob("result.json"))) == 1
    command = [command[0], "report", "experiment=conststyle_table9", "format=html"]
    assert "86.88" in subprocess.check_output(command, cwd=tmp_path / "empty", env=environment, text=True)
