#!/usr/bin/env bash
# Sets everything up, then renders the tables and figures in results/ from its records. It needs no data.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
exec .venv/bin/python scripts/render_results.py
