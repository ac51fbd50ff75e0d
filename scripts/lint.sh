#!/bin/bash
# Runs every linter over the given files, by default the whole project, and fails if any complains.
set -uo pipefail
shopt -s globstar nullglob extglob

files=("$@")
((${#files[@]} > 0)) || files=(src/**/*.[ch] {scripts,bench,tests}/**/*.{c,h,py,sh,java} .ci/run)
failed=()

# lint NAME PATTERN COMMAND...: runs the command on the files that match the pattern, if any.
lint() {
    local name=$1 pattern=$2 file matching=()
    shift 2
    for file in "${files[@]}"; do
        # shellcheck disable=SC2053  # the right side is meant as a pattern
        [[ $file == $pattern ]] && matching+=("$file")
    done
    ((${#matching[@]} > 0)) || return 0
    echo "$name: ${#matching[@]} files"
    "$@" "${matching[@]}" || failed+=("$name")
}

# The server's headers count as system headers, so that only our own code is judged.
tidy() {
    local flags
    read -ra flags < <("$PG_CONFIG" --cppflags)
    flags+=(-O1 -Wall -Isrc -isystem "$("$PG_CONFIG" --includedir-server)" -idirafter scripts/include)
    # The analyzer's own budget for a function would make this five times slower.
    flags+=(-Xclang -analyzer-config -Xclang max-nodes=25000)
    printf '%s\n' "$@" | xargs -P "$(nproc)" -I{} clang-tidy --quiet {} -- "${flags[@]}" 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

lint clang-format '*.[ch]' clang-format --dry-run --Werror
lint clang-tidy '*.c' tidy
"$PYTHON" scripts/check_layers.py || failed+=(layers)
lint shellcheck '@(*.sh|.ci/run)' shellcheck
lint flake8 '*.py' "$PYTHON" -m flake8
lint mypy '@(scripts|bench|tests/soak)/*.py' "$PYTHON" -m mypy --strict --cache-dir="$BUILD_DIR/mypy"
lint checkstyle '*.java' checkstyle -c scripts/checkstyle.xml

if ((${#failed[@]} > 0)); then
    echo "Linters that failed: ${failed[*]}" >&2
    exit 1
fi
