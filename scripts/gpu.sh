#!/usr/bin/env bash
# For anyone with a CUDA card: runs the GPU tests and the benchmark, and keeps both in gpu-report/.
# It installs nothing, since a compute node may have no network. PYTHON names another Python than that of .venv.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
if ! "$python" -c 'import dgbench.api, pytest, torch'; then
  echo "$python cannot run dgbench's tests. Run scripts/setup.sh where there is a network, or set PYTHON." >&2
  exit 2
fi
if ! "$python" -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
  echo "PyTorch finds no CUDA device here. Check the driver with nvidia-smi." >&2
  exit 2
fi
mkdir -p gpu-report
status=0
"$python" -m pytest -q -m gpu 2>&1 | tee gpu-report/tests.txt || status=1
"$python" -m dgbench bench device=cuda output=gpu-report/bench.json 2>&1 | tee gpu-report/bench.txt || status=1
echo "Please send us the folder gpu-report/, whatever it shows." >&2
exit $status
