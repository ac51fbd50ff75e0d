#!/bin/bash
# Fuzzes the decoder of mars3 groups under AddressSanitizer. Arguments go to libFuzzer.
# The corpus, and any input that fails, stay in $BUILD_DIR/fuzz.
set -euo pipefail

folder=$BUILD_DIR/fuzz
mkdir -p "$folder/corpus"
read -ra flags < <("$PG_CONFIG" --cppflags)
clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-strict-aliasing \
    "${flags[@]}" -Isrc -isystem "$("$PG_CONFIG" --includedir-server)" -idirafter scripts/include \
    tests/fuzz/mars3_group.c src/mars3/{encode,decode}.c -o "$folder/mars3_group" \
    -L"$("$PG_CONFIG" --pkglibdir)" -L"$("$PG_CONFIG" --libdir)" -lpgcommon -lpgport -lzstd
"$folder/mars3_group" -max_total_time=120 -artifact_prefix="$folder/" "$@" "$folder/corpus"
