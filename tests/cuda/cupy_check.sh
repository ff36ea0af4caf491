#!/usr/bin/env bash
# Runs the CUDA tests on the real CuPy with no GPU, in an environment that it makes in that folder.
# Usage: cupy_check.sh FOLDER [pytest's options]
set -euo pipefail
folder=$(realpath -m "$1")
shift
cd "$(dirname "$0")/../.."

[[ -d $folder ]] || "${PYTHON:-python3}" -m venv "$folder"
list="import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'])"
# real_cupy.py reaches into CuPy's modules, so their version is fixed.
"$folder/bin/pip" install --quiet $("$folder/bin/python" -c "$list") hypothesis pytest \
    'cupy-cuda13x==14.2.*' 'nvidia-cuda-nvrtc==13.*' 'nvidia-cuda-runtime==13.*'

export CUPY_CACHE_DIR=$folder/kernels SEQTOOL_REQUIRE_GPU=1 PYTHONPATH=$PWD
"$folder/bin/python" -m pytest -q -p tests.cuda.real_cupy -k cuda $(bash tests/cuda/files.sh) "$@"
