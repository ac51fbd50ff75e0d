#!/bin/bash
# Builds against $PG_CONFIG in $BUILD_DIR, and installs into $BUILD_DIR/stage. Arguments go to make.
set -euo pipefail

makefile=$(realpath "$(dirname "$0")/../Makefile")
mkdir -p "$BUILD_DIR"
cd "$BUILD_DIR"

exec 9>build.lock
flock 9

# Objects made for another installation or with other flags are of no use.
configuration=$("$PG_CONFIG"; echo "${COPT-}" "$@"; cksum <"$makefile")
if [[ ! -f configuration || $(<configuration) != "$configuration" ]]; then
    rm -rf stage src streamext.so
    echo "$configuration" >configuration
fi

echo "Building for $("$PG_CONFIG" --version) in $BUILD_DIR"
MAKEFLAGS='' make --silent --keep-going --jobs="$(nproc)" --file="$makefile" \
    install DESTDIR="$BUILD_DIR/stage" "$@"
