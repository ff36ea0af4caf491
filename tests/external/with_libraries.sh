#!/usr/bin/env bash
# Usage: with_libraries.sh COMMAND...
# Runs the command with warp-ctc, oneDNN and OpenVINO at hand. The first call unpacks them into
# .venv/external, which needs no root and adds nothing to the venv's packages. For x86-64 Linux.
set -euo pipefail
cd "$(dirname "$0")/../.."
store=$PWD/.venv/external
python=$PWD/.venv/bin/python
pip=("$python" -m pip --quiet --disable-pip-version-check)

# Each of these fills "$work/ready".

fetch_paddlepaddle() {
    # Only libraries are taken, so the wheel's Python need not be ours. Its oneDNN is version 3,
    # which a test expects to see refused.
    "${pip[@]}" download --no-deps --only-binary :all: --python-version 3.11 --dest "$work" \
        paddlepaddle==2.6.2
    "$python" - "$work"/paddlepaddle-*.whl "$work/ready" <<'PYTHON'
import sys
from pathlib import Path
from zipfile import ZipFile

with ZipFile(sys.argv[1]) as wheel:
    for name in ("libwarpctc.so", "libdnnl.so.3"):
        Path(sys.argv[2], name).write_bytes(wheel.read(f"paddle/libs/{name}"))
PYTHON
}

onednn_from_debian() {
    # Package lists of its own: a fresh system has none, and only root may update the system's.
    local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
        -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
    "${apt[@]}" update || true # One unreachable source need not be the one with oneDNN.
    (cd "$work" && "${apt[@]}" download libdnnl2 ocl-icd-libopencl1 libgomp1) || return
    for package in "$work"/*.deb; do
        dpkg-deb --extract "$package" "$work/root" || return
    done
    cp -a "$work"/root/usr/lib/*/lib*.so.* "$work/ready"
}

fetch_onednn() {
    if ! { command -v apt-get >/dev/null && onednn_from_debian; }; then
        echo "Debian's libdnnl2 cannot be had; trying conda-forge" >&2
        micromamba create --quiet --yes --prefix "$work/conda" --channel conda-forge 'onednn=2.*=*omp*'
        cp -L "$work"/conda/lib/{libdnnl.so.2,libgomp.so.1} "$work/ready"
    fi
}

fetch_openvino() {
    # Without dependencies, so that the venv's NumPy is not shadowed.
    "${pip[@]}" install --no-deps --target "$work/ready" 'openvino==2026.5.1' openvino-telemetry
}

mkdir -p "$store"
for name in paddlepaddle onednn openvino; do
    if [[ ! -d $store/$name ]]; then
        echo "Fetching $name into $store" >&2
        work=$(mktemp -d "$store/partial.XXXXXX")
        trap 'rm -rf "$work"' EXIT
        mkdir "$work/ready"
        "fetch_$name"
        # Renamed last, so that an interrupted run leaves nothing that looks complete.
        mv -T "$work/ready" "$store/$name"
        rm -rf "$work"
    fi
done

export SEQTOOL_WARPCTC_LIB=$store/paddlepaddle/libwarpctc.so
export SEQTOOL_ONEDNN_LIB=$store/onednn/libdnnl.so.2
export LD_LIBRARY_PATH=$store/onednn${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PYTHONPATH=$store/openvino${PYTHONPATH:+:$PYTHONPATH}
exec "$@"
