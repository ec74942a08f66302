"""`dgbench NAME ...` equals `python -m dgbench.NAME ...`."""

import runpy
import sys

from dgbench import __version__
from dgbench.common.errors import suggest

COMMANDS = {
    "fit": "from labelled images to a model for the next site",
    "train": "train a method and score it on held-out domains",
    "reproduce": "train what a paper's table or figure needs, and render it",
    "merge": "average the weights of several runs into a new one",
    "report": "tabulate the recorded runs",
    "predict": "label a folder of images with a run's model",
    "evaluate": "score a run on another domain, dataset or alpha",
    "export": "write a run's model as ONNX",
    "analyze": "draw a finished run's styles, features and errors",
    "runs": "list the runs with their status, cause of failure and size",
    "check": "run the conformance checks on a method, such as your own",
    "bench": "measure the speed on this machine",
    "data": "list, check, import and download datasets",
}


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in ("-h", "--help"):
        lines = "\n".join(f"  {command:<11}{summary}" for command, summary in COMMANDS.items())
        print(f"usage: dgbench COMMAND [KEY=VALUE ...]\n\n{lines}\n\n`dgbench COMMAND --help` says more.")
    elif name == "--version":
        print(f"dgbench {__version__}")
    elif name in COMMANDS:
        del sys.argv[1]
        runpy.run_module(f"dgbench.{name}", run_name="__main__")
    else:
        sys.exit(f"Error: Unknown command {name}. {suggest(name, COMMANDS)}")


if __name__ == "__main__":
    main()
