#!/usr/bin/env bash
# Cross-compiles the kernels, and runs the conformance tests on them in an aarch64 Python under
# qemu-user. Arguments go to pytest. For Debian, with g++-aarch64-linux-gnu and qemu-user; the
# aarch64 Python is only unpacked, which needs no root.
source "$(dirname "$0")/scratch.sh"
system=$work/system

unpack_python() {
    # An empty status file makes apt fetch every dependency, down to the C library.
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State::Lists=$work/lists" -o "Dir::State::Status=$work/status"
        -o "Dir::Cache=$work/cache" -o Debug::NoLocking=1 -o Acquire::Retries=3
        -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
    touch "$work/status"
    "${apt[@]}" update || true # One unreachable source need not be the one with Python.
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
    for package in "$work"/cache/archives/*.deb; do
        dpkg-deb --extract "$package" "$system"
    done
    [[ -e $system/lib ]] || ln -s usr/lib "$system/lib"
}

emulated_python() {
    PYTHONPATH=$work/packages qemu-aarch64 -cpu neoverse-n1 -L "$system" "$system/usr/bin/python3" "$@"
}

unpack_python
list_in_pyproject project dependencies >"$work/requirements.txt"
"$root/.venv/bin/pip" install --quiet --target "$work/packages" --no-warn-conflicts --no-compile \
    --only-binary :all: --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version "$(emulated_python -c 'import platform; print(platform.python_version())')" \
    --requirement "$work/requirements.txt" pytest hypothesis
CROSS_PLATFORM=linux-aarch64 CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ build_kernels

cd "$work/source"
# On aarch64, `baseline` is the NEON build.
emulated_python -m pytest -q tests/kernels/test_conformance.py -k baseline "$@"
