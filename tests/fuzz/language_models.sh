#!/usr/bin/env bash
# Usage: language_models.sh SECONDS
# Fuzzes the readers of ARPA and KenLM files, and the search with what they accept, under
# AddressSanitizer and UBSan. An input that fails is saved in scratch/. Needs clang and its runtimes
# (libclang-rt-dev on Debian).
source "$(dirname "$0")/../release/scratch.sh"
source=$root/seqtool/kernels/beam/src
clang++ -std=c++17 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
    -I "$source" "$source/beam.cpp" "$root/tests/fuzz/language_models.cpp" -o "$work/fuzzer"

mkdir -p "$work/corpus" "$root/scratch"
cp "$root"/tests/data/kenlm/*.{arpa,bin} "$work/corpus"
printf '%s\n' '\data\' 'ngram 1=3' 'ngram 2=2' '\1-grams:' '-1.5e0 <s> -0.5' '-inf </s>' '-2 a -1' \
    '\2-grams:' '-1 <s> a' '-1 a <unk>' '\end\' >"$work/corpus/short.arpa"
"$work/fuzzer" "$work/corpus" -max_total_time="${1:?give the seconds}" -timeout=10 \
    -artifact_prefix="$root/scratch/" -print_final_stats=1 -verbosity=0 -print_funcs=0
