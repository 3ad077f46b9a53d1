#!/bin/sh
# Installs the missing packages of those that building and testing need, and of any named as arguments.
set -eu

packages="libc6-dev binutils make pkg-config protobuf-c-compiler libprotobuf-c-dev zlib1g-dev
libjansson-dev libinih-dev libyaml-dev libexpat1-dev libcsv-dev libutf8proc-dev libxxhash-dev libcmocka-dev $*"

if ! command -v apt-get >/dev/null; then
    cat <<'LIST'
This is not Debian or Ubuntu, so install these yourself: GCC 16 with OpenMP, GNU make, binutils,
pkg-config, and the development files of protobuf-c (with protoc-c), zlib, jansson, inih, libyaml, expat, libcsv,
utf8proc, xxHash and cmocka.
  Fedora: dnf install gcc make pkgconf protobuf-c-devel zlib-devel jansson-devel inih-devel libyaml-devel expat-devel libcsv-devel utf8proc-devel xxhash-devel libcmocka-devel
  Arch:   pacman -S gcc make pkgconf protobuf-c zlib jansson libinih libyaml expat libutf8proc xxhash cmocka, and libcsv from the AUR
LIST
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

run_as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

echo "Installing$missing"
run_as_root apt-get update -q
# shellcheck disable=SC2086 # one word per package
run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends $missing
