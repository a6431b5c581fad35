#!/usr/bin/env bash
# Runs this crate's tests against real Hadoop daemons under Kerberos. Needs what test.sh needs, MIT
# Kerberos's server and client programs, and the GSSAPI headers and libclang.
# Arguments go to the test binary, so `test-secure.sh fail_over` runs one group.
# HADOOP_VERSION chooses the release (default 3.4.2).
set -euo pipefail
cd "$(dirname "$0")"

for tool in java mvn krb5kdc kdb5_util kadmin.local kinit; do
    command -v "$tool" >/dev/null || { echo "test-secure.sh needs $tool on the PATH" >&2; exit 1; }
done

cluster=$(mktemp -d "${TMPDIR:-/tmp}/wharfinger-secure.XXXXXX")

clean_up() {
    local status=$?
    cluster/secure.sh "$cluster" down
    if ((status == 0)); then
        rm -rf "$cluster"
    else
        echo "The daemons' and containers' logs are in $cluster" >&2
    fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# Build first, so that the compiler does not starve the daemons. One master is built without Kerberos.
built=$(cargo build --features cluster-tests --bin test-master --message-format json-render-diagnostics)
cp "$(sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' <<<"$built")" "$cluster/master-without-kerberos"
cargo build --features secure-tests --examples --test secure

cluster/secure.sh "$cluster" up
unset HADOOP_PROXY_USER HADOOP_TOKEN_FILE_LOCATION
export WHARFINGER_SECURE_CLUSTER=$cluster KRB5_CONFIG=$cluster/krb5.conf KRB5CCNAME=$cluster/ada.cache
# One at a time: the tests share the cluster, and some of them kill its daemons.
cargo test --features secure-tests --test secure -- --test-threads=1 "$@"
