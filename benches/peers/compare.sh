#!/usr/bin/env bash
# Times Spark's allocator and ours on the same workloads, prints the ratios, and draws cost against
# size. Needs Java 17 and Python 3. Takes about ten minutes, on a machine that does nothing else.
# Usage: benches/peers/compare.sh [PLOT.svg]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
work=$target/compare
plot=${1:-$work/performance.svg}
mkdir -p "$work"

if [ ! -e "$work/venv/installed" ]; then
  python3 -m venv "$work/venv"
  "$work/venv/bin/pip" install --quiet pyspark==4.1.4 matplotlib
  touch "$work/venv/installed"
fi
SPARK_JARS=$(echo "$work"/venv/lib/python*/site-packages/pyspark/jars)
export SPARK_JARS SPARK_BENCH_CLASSES=$work/classes CRITERION_HOME=$work/criterion

rm -rf "$CRITERION_HOME"
cargo bench --manifest-path "$root/Cargo.toml" --bench allocation --bench master -- \
  --warm-up-time 1 --measurement-time 3 --sample-size 20 >&2

spark=$root/benches/peers/spark/bench.sh
for size in 1000 10000; do
  for hints in skew none; do
    "$spark" YarnBench cycle $size $hints
    "$spark" YarnBench churn $size $hints
  done
  for mode in spread pack; do
    "$spark" StandaloneBench $size $mode
  done
done | tee "$work/spark.tsv" >&2

"$work/venv/bin/python" "$root/benches/peers/report.py" "$work/spark.tsv" "$CRITERION_HOME" "$plot"
