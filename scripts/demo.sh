#!/usr/bin/env bash
# Sets everything up, then compares five methods on the demo data. Arguments go to `dgbench train`.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/dgbench train -m dataset=demo method=erm,mixstyle,dsu,csu,conststyle "$@"
