#!/bin/bash
# Installs the Debian or Ubuntu packages that are missing for one purpose: build, deb, fuzz, smith, run,
# test or lint.
set -euo pipefail

readonly OLDEST=15 NEWEST=18
readonly NO_CLUSTER_CONF=/etc/postgresql-common/createcluster.d/streamext-setup.conf
pg_config=${PG_CONFIG:-pg_config}

die() {
    echo "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_lists() {
    [[ -v lists_updated ]] || as_root apt-get update -qq
    lists_updated=1
}

# Sets "server" to the packages of the server that pg_config names, or else of the distribution's.
# An installation that does not come from packages needs none.
choose_server() {
    local bindir major
    server=()
    if bindir=$("$pg_config" --bindir 2>/dev/null); then
        major=$("$pg_config" --version | grep -oE '[0-9]+' | sed -n 1p)
    elif [[ $pg_config =~ ^(/usr/lib/postgresql/([0-9]+)/bin)/pg_config$ ]]; then
        bindir=${BASH_REMATCH[1]} major=${BASH_REMATCH[2]}
    elif [[ $pg_config == pg_config ]]; then
        update_lists
        major=$(apt-cache depends postgresql | grep -oP 'Depends: postgresql-\K[0-9]+')
        bindir=/usr/lib/postgresql/$major/bin
    else
        die "Cannot run PG_CONFIG=$pg_config."
    fi
    ((major >= OLDEST && major <= NEWEST)) ||
        die "streamext needs PostgreSQL $OLDEST to $NEWEST, not $major: install one and set PG_CONFIG."
    if [[ $bindir == /usr/lib/postgresql/* ]]; then
        server=("postgresql-$major" "postgresql-server-dev-$major")
    fi
}

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# The server's package would create and start a cluster; a setting, removed afterwards, stops it.
install_packages() {
    echo "Installing missing packages: $*"
    update_lists
    trap 'as_root rm -f "$NO_CLUSTER_CONF"' EXIT
    as_root mkdir -p "$(dirname "$NO_CLUSTER_CONF")"
    echo 'create_main_cluster = false' | as_root tee "$NO_CLUSTER_CONF" >/dev/null
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get install -qq --yes --no-install-recommends --no-remove -o Dpkg::Use-Pty=0 "$@" \
        </dev/null >/dev/null
}

case ${1-} in
    build) wanted=() ;;
    fuzz) wanted=(clang libclang-rt-dev llvm g++) ;;
    smith) wanted=(sqlsmith) ;;
    deb) wanted=(dpkg-dev) ;;
    run) wanted=(python3-psycopg) ;;
    test) wanted=(python3-psycopg python3-pytest default-jdk-headless libpostgresql-jdbc-java git
        python3-asyncpg python3-alembic python3-psycopg2 pgbouncer prometheus-sql-exporter) ;;
    lint) wanted=(python3-psycopg python3-pytest clang-format clang-tidy shellcheck flake8 mypy
        checkstyle) ;;
    *) die "usage: $0 build|deb|fuzz|smith|run|test|lint" ;;
esac
wanted+=(gcc libc6-dev libkrb5-dev libssl-dev libzstd-dev)

if ! command -v apt-get >/dev/null; then
    echo "No apt here; assuming PostgreSQL and the equivalents of: ${wanted[*]}"
    exit 0
fi

choose_server
if [[ $1 == test && -v server[0] ]]; then
    wanted+=("${server[0]}-cron" "${server[0]}-repack" "${server[0]}-wal2json")
fi
missing=()
for package in "${wanted[@]}" "${server[@]}"; do
    is_installed "$package" || missing+=("$package")
done
if ((${#missing[@]} > 0)); then
    install_packages "${missing[@]}"
fi
