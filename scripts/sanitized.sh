#!/bin/bash
# Runs a command with $BUILD_DIR changed to a build under AddressSanitizer and
# UndefinedBehaviorSanitizer, which also holds libFuzzer and the targets that need a server.
# The server itself is the stock one, so the sanitizers' library is preloaded.
set -euo pipefail

export BUILD_DIR=$BUILD_DIR/sanitized
runtime=$(clang -print-runtime-dir)
sanitize=("-fsanitize=address,undefined" -fno-sanitize-recover=all -fno-omit-frame-pointer)
libraries=(-lzstd -lstdc++ -lm "$runtime/libclang_rt.fuzzer_no_main-$(uname -m).a")
read -ra flags < <("$PG_CONFIG" --cppflags)

mkdir -p "$BUILD_DIR"
for part in guarded_palloc in_server; do
    clang -c -g -O1 -fPIC "${sanitize[@]}" "${flags[@]}" -Isrc -idirafter scripts/include \
        -isystem "$("$PG_CONFIG" --includedir-server)" "tests/fuzz/$part.c" -o "$BUILD_DIR/$part.obj"
    libraries=("$BUILD_DIR/$part.obj" "${libraries[@]}")
done
while read -r function; do
    libraries+=("-Wl,--wrap=$function")
done < <(grep -oP 'WRAPPER\("\K\w+' tests/fuzz/guarded_palloc.c)

# -Bsymbolic: the preloaded library has do-nothing versions of libFuzzer's callbacks.
rm -f "$BUILD_DIR/streamext.so"
scripts/build.sh CC=clang SHLIB_LINK="-shared-libasan -Wl,-Bsymbolic ${libraries[*]}" \
    CFLAGS="-w -g -O1 -fPIC -fwrapv -fno-strict-aliasing -fsanitize=fuzzer-no-link ${sanitize[*]}"

# The server may run as a user who cannot read the checkout.
early=$(mktemp --suffix=.so)
trap 'rm -f "$early"' EXIT
clang -shared -fPIC -Wl,-z,initfirst tests/fuzz/start_early.c -o "$early"
chmod a+rx "$early"

# PostgreSQL leaves its memory to the system at exit. Under abort(), a finding counts as a crash.
export ASAN_OPTIONS=detect_leaks=0:abort_on_error=1:disable_coredump=1:quarantine_size_mb=64
export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
LD_PRELOAD="$runtime/libclang_rt.asan-$(uname -m).so $early" "$@"
