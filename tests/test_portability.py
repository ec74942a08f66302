"""Nothing but Slurm needs Unix."""

import re

from tests.support.commands import CHECKOUT

MODULES = "fcntl|grp|posix|pty|pwd|resource|syslog|termios|tty"
OF_OS = "fork|getpgid|gete?[ug]id|killpg|mkfifo|nice|setpgid|setsid|statvfs|sysconf|uname|O_NONBLOCK"
OF_SIGNAL = "alarm|pause|pthread_\\w+|setitimer|sigwait|SIG(?:ALRM|CHLD|CONT|HUP|KILL|PIPE|QUIT|STOP|USR[12])"
UNIX_ONLY = re.compile(
    rf"^\s*(?:import|from) (?:{MODULES})\b"
    rf"|\b(?:os\.|from os import .*)(?:{OF_OS})\b"
    rf"|\b(?:signal\.|from signal import .*)(?:{OF_SIGNAL})\b"
    r"|/bin/(?:ba)?sh|preexec_fn",
    re.MULTILINE,
)


def test_only_slurms_code_uses_what_only_unix_has():
    sources = {path.relative_to(CHECKOUT).as_posix(): path.read_text() for path in CHECKOUT.glob("dgbench/**/*.py")}
    found = {name: UNIX_ONLY.findall(text) for name, text in sources.items() if UNIX_ONLY.search(text)}
    assert "signal.pause" in found.pop("dgbench/training/slurm.py")
    assert found == {}
