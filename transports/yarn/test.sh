#!/usr/bin/env bash
# Runs this crate's tests against real Hadoop daemons. Needs Linux, Java 17 or later, and Maven.
# One test starts a node as another user, and so needs root.
# Arguments go to the test binary, so `test.sh restarts` runs one group.
# HADOOP_VERSION chooses the release (default 3.4.2).
set -euo pipefail
cd "$(dirname "$0")"

for tool in java mvn; do
    command -v "$tool" >/dev/null || { echo "test.sh needs $tool on the PATH" >&2; exit 1; }
done

# Build first, so that the compiler does not starve the daemons.
cargo build --features cluster-tests,hdfs --examples --tests

WHARFINGER_YARN_CLUSTER=$(mktemp -d "${TMPDIR:-/tmp}/wharfinger-yarn.XXXXXX")
export WHARFINGER_YARN_CLUSTER

clean_up() {
    local status=$?
    cluster/cluster.sh "$WHARFINGER_YARN_CLUSTER" down
    if ((status == 0)); then
        rm -rf "$WHARFINGER_YARN_CLUSTER"
    else
        echo "The daemons' and containers' logs are in $WHARFINGER_YARN_CLUSTER" >&2
    fi
}
trap clean_up EXIT
trap 'exit 130' INT TERM

cluster/cluster.sh "$WHARFINGER_YARN_CLUSTER" up
# One at a time: the tests share the cluster, and some of them kill its daemons.
cargo test --features cluster-tests,hdfs --test cluster -- --test-threads=1 "$@"
