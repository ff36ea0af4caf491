#!/usr/bin/env bash
# Runs the conformance and property tests on kernels built with AddressSanitizer and UBSan.
# Arguments go to pytest. Needs clang and its sanitizer runtime (libclang-rt-dev on Debian): unlike
# GCC's, its UBSan reports arithmetic on a null pointer.
source "$(dirname "$0")/scratch.sh"
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -shared-libasan"
CC=clang CXX=clang++ CFLAGS=$flags CXXFLAGS=$flags LDFLAGS=$flags build_kernels --debug

runtime=$(clang -print-file-name="libclang_rt.asan-$(uname -m).so")
[[ -f $runtime ]] || runtime=$(clang -print-file-name=libclang_rt.asan.so)

sanitized_python() {
    # Python is not instrumented, so the runtime must come first. Its own leaks would hide
    # any other.
    LD_PRELOAD=$runtime PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system ASAN_OPTIONS=detect_leaks=0 \
        UBSAN_OPTIONS=print_stacktrace=1 "$root/.venv/bin/python" "$@"
}

cd "$work/source"
sanitized_python -m tests.release.check_sanitizers
# A report ends the process, and would be lost if pytest captured the file descriptor.
sanitized_python -m pytest -q --capture=sys tests/kernels tests/ops tests/test_ragged.py \
    tests/formats/model_files/test_language_models.py tests/transforms/ctc/test_decode.py \
    tests/transforms/chunk tests/formats/text tests/formats/test_types_as_text.py tests/formats/csv \
    tests/formats/parquet/test_encode.py tests/formats/parquet/test_zstd.py \
    -k "not (cuda or reference or an_hour or five_thousand_labels or are_kenlms)" "$@"
