#!/usr/bin/env bash
# Installs dgbench and its development tools into .venv. Does nothing if that is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."

cmp -s pyproject.toml .venv/installed-pyproject.toml && exit 0

supported='import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
if [ ! -x .venv/bin/pip ]; then
  found=""
  for python in ${PYTHON:-python3 python3.13 python3.12 python3.11}; do
    if "$python" -c "$supported" 2>/dev/null; then found=$python && break; fi
  done
  if [ -z "$found" ]; then
    echo "dgbench needs Python 3.11, 3.12 or 3.13. Install one, or name it: PYTHON=/path/to/python $0" >&2
    exit 1
  fi
  "$found" -m venv .venv
fi

echo "Installing dgbench into .venv. The first time, PyTorch makes this take a few minutes." >&2
.venv/bin/python -m pip install --quiet --editable '.[dev]'
cp pyproject.toml .venv/installed-pyproject.toml
echo "Installed. To use it in a terminal, run: source .venv/bin/activate" >&2
