#!/usr/bin/env bash
# For anyone with a CUDA card: sets everything up, runs the GPU tests and the benchmark, and keeps both in gpu-report/.
set -uo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh || exit
if ! .venv/bin/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  echo "PyTorch finds no CUDA device here. Check the driver with nvidia-smi." >&2
  exit 2
fi
mkdir -p gpu-report
status=0
scripts/test.sh -m gpu 2>&1 | tee gpu-report/tests.txt || status=1
.venv/bin/dgbench bench device=cuda output=gpu-report/bench.json 2>&1 | tee gpu-report/bench.txt || status=1
echo "Please send us the folder gpu-report/, whatever it shows." >&2
exit $status
