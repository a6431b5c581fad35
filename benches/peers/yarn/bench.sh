#!/usr/bin/env bash
# Runs one case in a fresh JVM, compiling first if needed. Example: ./bench.sh fair allocate 10 2 5
set -euo pipefail
cd "$(dirname "$0")"
classes=${YARN_BENCH_CLASSES:-${TMPDIR:-/tmp}/yarn-bench-classes}
if [ ! "$classes/Sharing.class" -nt Sharing.java ]; then
  mkdir -p "$classes"
  mvn -q -B dependency:build-classpath -Dmdep.outputFile="$classes/classpath" >&2
  javac -nowarn -proc:none -cp "$(cat "$classes/classpath")" -d "$classes" Sharing.java
fi
exec java -Xms3g -Xmx3g -XX:+UseParallelGC -cp "$classes:$(cat "$classes/classpath")" Sharing "$@"
