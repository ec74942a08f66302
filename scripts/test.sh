#!/usr/bin/env bash
# Sets everything up, then runs the tests. Arguments go to pytest: `-m slow`, `-m gpu`, a path.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/python -m pytest -q -m "not slow" "$@"
