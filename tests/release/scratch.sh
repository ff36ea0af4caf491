# Sourced by the scripts beside it. They build in "$work", which is removed at exit, because a build
# in the checkout would replace the files of the editable install.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONPATH

# Fills "$work/source" with all that git does not ignore, committed or not.
copy_source() {
    mkdir "$work/source"
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --create --null --ignore-failed-read --files-from - |
        tar -C "$work/source" --extract
}

# Usage: list_in_pyproject TABLE KEY
list_in_pyproject() {
    "$root/.venv/bin/python" - "$root/pyproject.toml" "$@" <<'PYTHON'
import sys, tomllib

path, table, key = sys.argv[1:]
with open(path, "rb") as file:
    print(*tomllib.load(file)[table][key], sep="\n")
PYTHON
}

# Usage: [VARIABLE=VALUE...] build_kernels [BUILD_EXT_OPTION...]
# Compiles the kernels of a fresh "$work/source" in place, for $CROSS_PLATFORM if
# that is set.
build_kernels() {
    copy_source
    list_in_pyproject build-system requires >"$work/build-requirements.txt"
    "$root/.venv/bin/pip" install --quiet --target "$work/build-tools" \
        --no-warn-conflicts --requirement "$work/build-requirements.txt"
    env --chdir "$work/source" PYTHONPATH="$work/build-tools" \
        ${CROSS_PLATFORM:+"_PYTHON_HOST_PLATFORM=$CROSS_PLATFORM"} \
        "$root/.venv/bin/python" setup.py --quiet build_ext --inplace "$@"
}
