#!/usr/bin/env bash
# Tests the CUDA kernels on a real GPU, then times them. It installs nothing, so it works offline.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"

# The CPU kernels are what the results are compared with. Build them if they are absent or stale.
cpu=seqtool/kernels/cpu
if [[ ! -f $cpu/_abi.py || -n $(find $cpu/src -newer $cpu/_baseline.*so 2>&1) ]]; then
    "$python" setup.py --quiet build_ext --inplace
fi

"$python" - <<'PYTHON'
import sys
from seqtool.kernels.cuda.probe import obstacle

if reason := obstacle():
    sys.exit(f"gpu-check needs a GPU: {reason}")
PYTHON

# The two files left out test the tools that stand in for a GPU.
SEQTOOL_REQUIRE_GPU=1 "$python" -m pytest -q -k cuda \
    --ignore tests/cuda/test_compile.py --ignore tests/cuda/test_emulator.py
"$python" benchmarks/gpu.py
