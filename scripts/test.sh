#!/usr/bin/env bash
# Sets everything up, then runs the tests. Arguments go to pytest: `-m slow`, `-m gpu`, a path.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
# A process per core, with one thread each.
export OMP_NUM_THREADS=1
exec .venv/bin/python -m pytest -q -n auto --maxprocesses 8 --dist worksteal -m "not slow" "$@"
