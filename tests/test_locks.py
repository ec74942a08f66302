import errno
import os
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest

from dgbench.common.files import is_locked, locked, locked_if_free

HOLDER = """
import fcntl, pathlib, sys
from unittest.mock import Mock
from dgbench.common.files import locked

if {fault}:
    fcntl.flock = Mock(side_effect=OSError({fault}, "no flock"))
with locked(pathlib.Path(sys.argv[1]), "a test"):
    print("held", flush=True)
    input()
"""


@pytest.fixture(params=["flock", "ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def fault(request, monkeypatch):
    number = getattr(errno, request.param, 0)
    if number:
        monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(number, "no flock")))
    return number


def test_a_lock_excludes_others_until_its_holder_dies(tmp_path, fault):
    path = tmp_path / ".lock"
    assert not is_locked(path)
    path.touch()  # as in a folder that was copied from another file system
    command = [sys.executable, "-c", HOLDER.format(fault=fault), path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "held\n"
        assert is_locked(path)
        with locked_if_free(path) as held:
            assert not held
        holder.kill()
    assert not is_locked(path)
    with locked_if_free(path) as held:
        assert held


def test_a_reader_who_may_not_write_sees_the_lock(tmp_path, monkeypatch):
    path = tmp_path / ".lock"
    monkeypatch.setattr("os.access", lambda *_: False)  # root may write whatever the mode
    with locked(path, "a test"):
        assert is_locked(path)
    assert not is_locked(path)


def test_without_flock_a_silent_holder_counts_as_dead(tmp_path, monkeypatch):
    path, an_hour_ago = tmp_path / ".lock", time.time() - 3600
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "no flock")))
    with locked(path, "a test"):
        assert is_locked(path)
        os.utime(tmp_path / ".lock.lease", (an_hour_ago, an_hour_ago))
        assert not is_locked(path)
