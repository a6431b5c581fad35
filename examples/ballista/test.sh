#!/usr/bin/env bash
# Builds this package and runs its check under real Ballista. Needs Linux.
set -euo pipefail
# A relative path is meant from where the caller stands.
target=$(realpath -m "${CARGO_TARGET_DIR:-$(dirname "$0")/target}")
cd "$(dirname "$0")"

lines=$(wc -l <src/glue.rs)
if ((lines > 100)); then
    echo "src/glue.rs has $lines lines, and may have 100" >&2
    exit 1
fi
cargo build --locked --target-dir "$target"

dir=$(mktemp -d "${TMPDIR:-/tmp}/wharfinger-ballista.XXXXXX")
# Each executor has a process group of its own, but all that the check starts stay in its session.
setsid timeout --kill-after 10 600 "$target/debug/wharfinger-ballista" check "$dir" 2>"$dir/log" &
check=$!
trap 'kill "$check"; wait "$check" || true; echo "The logs are in $dir" >&2; exit 130' INT TERM
status=0
wait "$check" || status=$?
trap - INT TERM

# The ids of the processes in that session, other than zombies.
left() {
    { grep -lsE "\) [^Z] [0-9]+ [0-9]+ $check " /proc/[0-9]*/stat || true; } | cut -d/ -f3
}
mapfile -t pids < <(left)
if ((${#pids[@]} > 0)); then
    echo "These processes were left: ${pids[*]}" >&2
    kill -KILL "${pids[@]}" || true
    status=1
fi

if ((status != 0)); then
    tail -n 30 "$dir/log" >&2
    echo "The check failed. The scheduler's and executors' logs are in $dir" >&2
    exit "$status"
fi
rm -rf "$dir"
echo "no process is left, and the glue has $lines lines"
