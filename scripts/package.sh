#!/bin/bash
# Makes the source archive ("dist") or, from the build in $BUILD_DIR, the Debian package ("deb").
# Either goes to $PACKAGE_DIR.
set -euo pipefail
cd "$(dirname "$0")/.."

# meta FIELD: a top-level string of META.json.
meta() {
    sed -n "s/^  \"$1\": \"\(.*\)\",\$/\1/p" META.json
}

make_archive() {
    local name=streamext-$version
    tar --create --gzip --file="$PACKAGE_DIR/$name.tar.gz" --transform="s,^,$name/," \
        --sort=name --owner=0 --group=0 --exclude-from=<(sed -n '/^[^/]/s,/$,,;/^[^/]/p' .gitignore) \
        .ci .clang-format .clang-tidy .gitignore CHANGELOG.md CONTRIBUTING.md LICENSE \
        META.json Makefile README.md setup.cfg \
        streamext.control bench docs expected monitoring scripts specs sql sql_tests src tests
    echo "$PACKAGE_DIR/$name.tar.gz"
}

# The packages of the shared libraries that the extension links, as a Depends list.
library_packages() {
    mkdir -p "$1/debian"
    touch "$1/debian/control"
    (cd "$1" && find root -name '*.so' -exec dpkg-shlibdeps -O {} + 2>/dev/null) | cut -d= -f2-
}

make_deb() {
    local major name root architecture libraries
    major=$("$PG_CONFIG" --version | grep -oE '[0-9]+' | sed -n 1p)
    if [[ $("$PG_CONFIG" --bindir) != /usr/lib/postgresql/$major/bin ]]; then
        echo "A Debian package needs the distribution's server: set PG_CONFIG to its pg_config." >&2
        exit 1
    fi
    name=postgresql-$major-streamext root=$BUILD_DIR/deb/root
    architecture=$(dpkg --print-architecture)

    rm -rf "$root"
    mkdir -p "$root/DEBIAN" "$root/usr/share/doc/$name"
    cp -R "$BUILD_DIR/stage/." "$root"
    cp -R README.md CHANGELOG.md docs monitoring "$root/usr/share/doc/$name"
    cp LICENSE "$root/usr/share/doc/$name/copyright"
    find "$root" -name '*.so' -exec strip --strip-debug {} +
    chmod -R u=rwX,go=rX "$root"
    libraries=$(library_packages "$BUILD_DIR/deb")
    cat >"$root/DEBIAN/control" <<CONTROL
Package: $name
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-$(meta maintainer)}${DEBEMAIL:+ <$DEBEMAIL>}
Depends: postgresql-$major, $libraries
Section: database
Priority: optional
Description: $(meta abstract)
CONTROL
    dpkg-deb --root-owner-group --build "$root" "$PACKAGE_DIR" >/dev/null
    echo "$PACKAGE_DIR/${name}_${version}_$architecture.deb"
}

version=$(meta version)
mkdir -p "$PACKAGE_DIR"
case ${1-} in
    dist) make_archive ;;
    deb) make_deb ;;
    *) echo "usage: $0 dist|deb" >&2 && exit 1 ;;
esac
