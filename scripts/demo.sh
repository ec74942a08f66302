#!/usr/bin/env bash
# Sets everything up, then compares five methods on the demo data. Arguments go to `dgbench reproduce`.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/dgbench reproduce experiment=demo "$@"
