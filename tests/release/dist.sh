#!/usr/bin/env bash
# Usage: dist.sh FOLDER
# Writes an sdist, and a wheel built from that sdist, which shows that the sdist is complete. On
# Linux, auditwheel gives the wheel the oldest manylinux tag that its libraries' symbols allow.
source "$(dirname "$0")/scratch.sh"
quietly() {
    "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2 && exit 1; }
}

copy_source
"${PYTHON:-python3}" -m venv "$work/tools"
PATH=$work/tools/bin:$PATH
pip install --quiet build "auditwheel; sys_platform == 'linux'" "patchelf; sys_platform == 'linux'"
quietly python -m build --outdir "$work/built" "$work/source"
if [[ $(uname) == Linux ]]; then
    quietly auditwheel repair --wheel-dir "$work/built" "$work"/built/*.whl
    rm "$work"/built/*-linux_*.whl
fi
mkdir -p "$1"
cp "$work"/built/* "$1"
ls "$work/built"
