#!/usr/bin/env bash
# Sets everything up, then checks style, types and the import rules, and builds the manual into site/.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
.venv/bin/lint-imports
.venv/bin/mkdocs build
