#!/usr/bin/env bash
# Tests the CUDA kernels on a real GPU, then times them. It installs nothing, so it works offline.
# Usage: gpu_check.sh [tests] [races] [benchmark]. Each step is stopped short of eight minutes, and
# a step that fails does not keep the next from running.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-python3}
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" SEQTOOL_REQUIRE_GPU=1
steps=${*:-tests races benchmark}
for step in $steps; do
    [[ $step =~ ^(tests|races|benchmark)$ ]] || { echo "gpu-check has no step '$step'" >&2; exit 2; }
done

# The CPU kernels are what the results are compared with. Build them if they are absent or stale.
cpu=seqtool/kernels/cpu
build=
if [[ ! -f $cpu/_abi.py || -n $(find $cpu/src -newer $cpu/_baseline.*so 2>&1) ]]; then
    build=yes
fi

"$python" - "$build" <<'PYTHON'
import os, re, shutil, sys, tomllib
from importlib.util import find_spec

with open("pyproject.toml", "rb") as file:
    needed = [re.match(r"\w+", line)[0] for line in tomllib.load(file)["project"]["dependencies"]]
needed += ["cupy", "pytest", "hypothesis", *(["setuptools"] if sys.argv[1] else [])]
missing = [name for name in needed if not find_spec(name)]
if sys.argv[1] and not shutil.which(os.environ.get("CXX", "c++").split()[0]):
    missing.append("a C++ compiler")
if missing:
    sys.exit(f"gpu-check needs, for {sys.executable}: {', '.join(missing)}")

from seqtool.kernels.cuda.probe import obstacle

if reason := obstacle():
    sys.exit(f"gpu-check needs a GPU: {reason}")
PYTHON

[[ -z $build ]] || "$python" setup.py --quiet build_ext --inplace

limited() { timeout --verbose --kill-after 10 460 "$@"; }

tests() {
    local files=$(bash tests/cuda/files.sh)
    if "$python" -c "import torch" 2>/dev/null; then
        files+=" tests/pytorch/test_cuda.py"
    else
        echo "The tests of CUDA tensors are left out: PyTorch is not installed."
    fi
    limited "$python" -m pytest -q -k cuda $files
}

races() {
    if ! command -v compute-sanitizer >/dev/null; then
        echo "The race check is left out: compute-sanitizer is not on the PATH."
        return
    fi
    limited compute-sanitizer --tool racecheck --error-exitcode 1 "$python" -m pytest -q \
        tests/cuda/test_launchers.py -k 'cupy_arrays or do_not_depend or span_tiles'
}

benchmark() { limited "$python" benchmarks/gpu.py; }

failed=
for step in $steps; do
    echo "== $step"
    "$step" || failed+=" $step"
done
[[ -z $failed ]] || { echo "gpu-check failed in:$failed" >&2; exit 1; }
