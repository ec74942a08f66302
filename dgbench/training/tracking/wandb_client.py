"""The only process that imports wandb. It takes a `WandbSession`'s messages as lines of JSON on standard input."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from dgbench.training.tracking.wandb import TIMED_OUT

Message = dict[str, Any]


def main(timeout: float) -> None:
    messages: SimpleQueue[Message] = SimpleQueue()
    threading.Thread(target=_receive, args=(messages, timeout), daemon=True).start()
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    settings = wandb.Settings(
        silent=True,
        console="off",
        save_code=False,
        disable_git=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    run = wandb.init(**messages.get()["init"], resume="allow", allow_val_change=True, settings=settings)
    first_new_line = run.step
    while "exit_code" not in (message := messages.get()):
        if "line" in message and message["number"] >= first_new_line:
            run.log(message["line"], step=message["number"], commit=True)
        if "summary" in message:
            run.summary.update(message["summary"])
        if "file" in message:
            run.log({Path(message["file"]).name: _media(Path(message["file"]))})
    run.finish(message["exit_code"])


def _receive(messages: SimpleQueue[Message], timeout: float) -> None:
    """Keeps the pipe empty, so that training never waits. Once it closes, this process has `timeout` to live."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        for line in pipe:
            if line.endswith(b"\n"):  # else the writer was killed in the middle of it
                messages.put(json.loads(line))
    messages.put({"exit_code": 1})
    time.sleep(timeout)
    os._exit(TIMED_OUT)  # wandb's service ends with the process that started it


def _media(path: Path) -> object:
    import pandas as pd
    import wandb

    if path.suffix == ".csv":
        return wandb.Table(dataframe=pd.read_csv(path), allow_mixed_types=True)
    if path.suffix == ".html":
        return wandb.Html(path.read_text(encoding="utf-8"), inject=False)
    return wandb.Image(str(path))


if __name__ == "__main__":
    try:
        main(float(sys.argv[1]))
    except Exception as error:
        print(" ".join(str(error).split()) or type(error).__name__)
        sys.exit(1)
