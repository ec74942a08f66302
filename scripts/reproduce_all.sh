#!/usr/bin/env bash
# Regenerates every table and figure whose data you have. Arguments go to `dgbench reproduce`:
# dry_run=true shows the cost, and budget=laptop lowers it.
set -euo pipefail
root="$(dirname "$0")/.."
"$root/scripts/setup.sh"
exec "$root/.venv/bin/dgbench" reproduce experiment=all skip_missing=true "$@"
