#!/usr/bin/env bash
# Runs this crate's tests on a real Kubernetes control plane, which it starts on loopback and stops
# again. Arguments go to the test binary: `test.sh placement` runs the tests of that name.
#
# KUBERNETES_BIN names a directory that holds etcd and the kube-* servers. Without it they are
# installed from conda-forge under the target directory, once.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

if [[ -z ${KUBERNETES_BIN:-} ]]; then
    prefix=${CARGO_TARGET_DIR:-$PWD/../../target}/kubernetes
    KUBERNETES_BIN=$prefix/bin
    if [[ ! -x $KUBERNETES_BIN/etcd || ! -x $KUBERNETES_BIN/kube-apiserver ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "These tests need etcd and the Kubernetes servers. Install micromamba" >&2
            echo "(https://mamba.readthedocs.io), or set KUBERNETES_BIN to where they are." >&2
            exit 1
        fi
        micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
            etcd 'kubernetes-server=1.34'
    fi
fi

cargo_test=(cargo test --package wharfinger-kubernetes --features cluster-tests)
"${cargo_test[@]}" --no-run

CONTROL_PLANE_DIR=$(mktemp -d)
export KUBERNETES_BIN CONTROL_PLANE_DIR

clean_up() {
    local status=$?
    tests/control-plane.sh stop
    if ((status == 0)); then
        rm -rf "$CONTROL_PLANE_DIR"
    else
        rm -rf "$CONTROL_PLANE_DIR/etcd"
        echo "The servers' logs are in $CONTROL_PLANE_DIR" >&2
    fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

tests/control-plane.sh start
# The tests mostly wait, so more of them than cores can run at once.
"${cargo_test[@]}" --test cluster -- --test-threads 4 "$@"
