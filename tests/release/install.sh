#!/usr/bin/env bash
# Usage: install.sh {wheel|sdist|git}...
# Installs seqtool in each way, into a clean environment of $PYTHON, and checks it there.
# `git` takes the last commit; the others take the working tree.
source "$(dirname "$0")/scratch.sh"
for way in "${@:?name at least one of wheel, sdist and git}"; do
    if [[ $way != git && ! -d $work/dist ]]; then
        bash "$root/tests/release/dist.sh" "$work/dist"
    fi
    case $way in
    wheel) package=("$work"/dist/*.whl) ;;
    sdist) package=("$work"/dist/*.tar.gz) ;;
    git) package=("git+file://$root") ;;
    *) echo "unknown way to install: $way" >&2 && exit 2 ;;
    esac
    "${PYTHON:-python3}" -m venv "$work/$way"
    # The wheel must do without a compiler, so it finds no program outside its environment.
    path=$PATH
    [[ $way != wheel ]] || path=$work/$way/bin
    PATH=$path "$work/$way/bin/pip" install --quiet --no-compile "${package[@]}"
    if [[ $way == git ]]; then
        git clone --quiet "$root" "$work/commit"
        original=$work/commit
    else
        original=$root
    fi
    echo -n "$way: "
    (cd "$work/$way" && PATH=$path bin/python -I "$root/tests/release/check_installed.py" "$original")
    rm -rf "${work:?}/$way"
done
