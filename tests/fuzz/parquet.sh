#!/usr/bin/env bash
# Usage: parquet.sh SECONDS
# Fuzzes Parquet's reader under AddressSanitizer and UBSan, for half the time each: the decoder of
# pages by itself with libFuzzer, and then whole files, with their Thrift, against pyarrow.
# Needs clang and its runtime (libclang-rt-dev on Debian). libFuzzer keeps a finding in scratch/.
source "$(dirname "$0")/../release/scratch.sh"
seconds=$(((${1:?give the seconds} + 1) / 2))
package=seqtool/formats/parquet
compile() {
    clang++ -std=c++17 -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
        -I "$root/$package/src" "$root/$package"/src/*.cpp "$@"
}

mkdir -p "$root/scratch"
compile -fsanitize=fuzzer "$root/tests/fuzz/parquet.cpp" -o "$work/pages"
"$work/pages" -max_total_time="$seconds" -max_len=600 -verbosity=0 -print_funcs=0 \
    -artifact_prefix="$root/scratch/parquet-"

cp -R "$root/seqtool" "$root/tests" "$work"
compile -shared -fPIC -shared-libasan -o "$work/$package"/_native*.so
runtime=$(clang -print-file-name="libclang_rt.asan-$(uname -m).so")
[[ -f $runtime ]] || runtime=$(clang -print-file-name=libclang_rt.asan.so)
cd "$work"
# Every buffer comes from malloc, which is what the sanitizer watches.
LD_PRELOAD=$runtime PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    "$root/.venv/bin/python" -m tests.fuzz.parquet_files "$seconds" "$((RANDOM << 15))"
