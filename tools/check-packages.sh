#!/bin/sh
# Installs the last commit from the source tarball, from a wheel and from a git URL, each into a new directory
# outside the checkout, and times a program with each. Builds the C example by pkg-config.
set -eu

python=$(command -v "${PYTHON:-python3}")
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH TPUSIM_BUILD LD_LIBRARY_PATH MAKEFLAGS BUILD
export CFLAGS=-O0 PIP_DISABLE_PIP_VERSION_CHECK=1 # optimising would prove nothing more

fail() {
    echo "check-packages: $*" >&2
    exit 1
}

run_quietly() {
    "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log" >&2 && fail "failed: $*"; }
}

cat >matmul.hlo <<'HLO'
HloModule matmul
ENTRY main {
  a = bf16[4096,4096] parameter(0)
  b = bf16[4096,4096] parameter(1)
  ROOT product = bf16[4096,4096] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}
HLO

# 2 x 4096^3 FLOPs take 0.70 ms at a v5e's published 197 TFLOP/s, and a large product comes close to that.
check_command() {
    "$1" run matmul.hlo --on v5e-1 --json --html matmul.html >result.json
    "$python" -c 'import json; assert 0.69e-3 < json.load(open("result.json"))["step_time_s"] < 1.4e-3'
    grep -q product matmul.html || fail "$1 wrote no page"
    rm matmul.html
}

check_python() {
    "$python" -m venv --without-pip "$1"
    run_quietly "$python" -m pip --python "$1/bin/python" install "$2"
    check_command "$1/bin/tpusim"
    "$1/bin/python" - <<'PYTHON'
import pathlib, sys, tpusim
assert tpusim.__file__.startswith(sys.prefix) and pathlib.Path(tpusim.__file__).with_name("py.typed").exists()
assert tpusim.simulate("matmul.hlo", on="v5e-1").step_time_s == tpusim.load("result.json").step_time_s
PYTHON
}

echo "The source tarball"
git clone -q "$repository" clone
run_quietly make -C clone dist
mkdir source
tar -xzf clone/dist/tpusim-*.tar.gz -C source --strip-components=1
prefix=$scratch/prefix
run_quietly make -C source -j"$(nproc)" install PREFIX="$prefix"
check_command "$prefix/bin/tpusim"
grep -q 'tpusim run' "$prefix/share/man/man1/tpusim.1" || fail "the man page lacks the commands"
grep -q 'Common options' "$prefix/share/man/man1/tpusim.1" || fail "the man page does not group the options"
bash -c '. "$0"; COMP_WORDS=(tpusim diff --) COMP_CWORD=2; _tpusim; [[ ${COMPREPLY[*]} == "--on --fail-above "* ]]' \
    "$prefix/share/bash-completion/completions/tpusim" || fail "completion does not start with the common options"
bash -c '. "$0"; COMP_WORDS=(tpusim run --me) COMP_CWORD=2; _tpusim; [[ ${COMPREPLY[*]} == *--mesh* ]]' \
    "$prefix/share/bash-completion/completions/tpusim" || fail "completion does not offer --mesh"

echo "A C program, by pkg-config"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
# shellcheck disable=SC2046 # one word per flag
cc source/examples/top_ops.c $(pkg-config --cflags --libs tpusim) -o shared_example
LD_LIBRARY_PATH=$prefix/lib ./shared_example matmul.hlo v5e-1 | grep -q mxu || fail "the shared library"
# shellcheck disable=SC2046
cc source/examples/top_ops.c $(pkg-config --static --cflags --libs tpusim | sed 's/-ltpusim/-l:libtpusim.a/') \
    -o static_example
./static_example matmul.hlo v5e-1 | grep -q mxu || fail "the static library"

echo "DESTDIR and uninstalling"
run_quietly make -C source install DESTDIR="$scratch/staged root" PREFIX=/usr
grep -qx prefix=/usr "staged root/usr/lib/pkgconfig/tpusim.pc" || fail "the pkg-config file has another prefix"
run_quietly make -C source uninstall DESTDIR="$scratch/staged root" PREFIX=/usr
[ -z "$(find "staged root" ! -type d)" ] || fail "uninstall left $(find "staged root" ! -type d)"

echo "The wheel"
run_quietly make -C clone wheel PYTHON="$python"
mv clone/dist/*.whl .
rm -rf clone source prefix
check_python from_wheel ./tpusim-*.whl
ldd from_wheel/lib/*/site-packages/tpusim/native/* | grep -q 'tpusim.libs/libjansson' ||
    fail "the wheel does not bring its libraries"

echo "The git URL"
check_python from_git "git+file://$repository@$(git -C "$repository" rev-parse HEAD)"
echo "Every package installs and runs."
