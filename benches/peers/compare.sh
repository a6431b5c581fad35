#!/usr/bin/env bash
# Times the peers and us by turns on the same workloads, and prints each ratio's median and range.
# Needs Java 17, Maven and Python 3, and a machine that does nothing else. A round takes some minutes.
# Usage: [ROUNDS=3] [PARTS='whole_path allocator'] benches/peers/compare.sh [PLOT.svg]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=${CARGO_TARGET_DIR:-$root/target}/compare
plot=${1:-$work/performance.svg}
mkdir -p "$work"

if [ ! -e "$work/venv/installed" ]; then
  python3 -m venv "$work/venv"
  "$work/venv/bin/pip" install --quiet pyspark==4.1.4 matplotlib
  touch "$work/venv/installed"
fi
SPARK_JARS=$(echo "$work"/venv/lib/python*/site-packages/pyspark/jars)
export SPARK_JARS SPARK_BENCH_CLASSES=$work/spark YARN_BENCH_CLASSES=$work/yarn
# The peers' heaps never give pages back to the system, and with this neither does ours.
export MIMALLOC_PURGE_DELAY=-1
spark=$root/benches/peers/spark/bench.sh
yarn=$root/benches/peers/yarn/bench.sh

ours() {
  local filter=$1
  shift
  cargo bench --manifest-path "$root/Cargo.toml" "${@/#/--bench=}" -- \
    --warm-up-time 0.5 --measurement-time 1 --sample-size 10 --noplot "$filter"
}

whole_path() {
  ours '^(application|sharing)/.*/(5000|10000)$' whole_path
  for case in bind turnover; do
    BENCH_FLAGS=-Dbench.warm=15 "$spark" TaskBench $case 10000
  done | tee -a "$round/spark.tsv"
  { "$yarn" fair allocate 10 2 5; "$yarn" capacity reclaim 10 2 5; } | tee "$round/yarn.jsonl"
}

allocator() {
  ours '/10000$' allocation master
  {
    for hints in skew none; do
      "$spark" YarnBench cycle 10000 $hints
      "$spark" YarnBench churn 10000 $hints
    done
    for mode in spread pack; do
      "$spark" StandaloneBench 10000 $mode
    done
  } | tee -a "$round/spark.tsv"
}

rm -rf "$work"/round-*
for number in $(seq "${ROUNDS:-3}"); do
  round=$work/round-$number
  mkdir "$round"
  export CRITERION_HOME=$round/criterion
  for part in ${PARTS:-whole_path allocator}; do
    case $part in
      whole_path) whole_path ;;
      allocator) allocator ;;
      *) echo "PARTS has '$part', but takes only whole_path and allocator" && exit 2 ;;
    esac
  done >&2
done
"$work/venv/bin/python" "$root/benches/peers/report.py" "$plot" "$work"/round-*
