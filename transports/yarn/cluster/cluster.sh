#!/usr/bin/env bash
# A real YARN cluster on loopback: one ResourceManager and three NodeManagers, each its own JVM.
#
#   cluster.sh DIR up                 resolve Hadoop, write the configuration, start everything
#   cluster.sh DIR down               end every daemon, and every container that they started
#   cluster.sh DIR kill DAEMON        kill -9 one of rm, hdfs, 127.0.0.2, 127.0.0.3 and 127.0.0.4
#   cluster.sh DIR start DAEMON...    start those that are not running; hdfs is a lone name node
#   cluster.sh DIR configure FLAVOUR  choose the manager's next configuration: accel or plain
#   cluster.sh DIR rmadmin ARGS...    run `yarn rmadmin`
#   cluster.sh DIR dfs ARGS...        run `hdfs dfs`
#
# Clients use HADOOP_CONF_DIR=DIR/conf. Needs Linux, Java 17 or later, and Maven.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
nodes=(127.0.0.2 127.0.0.3 127.0.0.4)

# Small and quick to start, which matters more here than peak speed.
java_options=(
    -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData
    -Djava.net.preferIPv4Stack=true
    --add-opens=java.base/java.lang=ALL-UNNAMED
    --add-exports=java.base/sun.net.dns=ALL-UNNAMED
    --add-exports=java.base/sun.net.util=ALL-UNNAMED
)

# Prints a Hadoop configuration file, given a prefix for the keys and KEY=VALUE lines on stdin.
site() {
    echo '<configuration>'
    while IFS='=' read -r key value; do
        echo "  <property><name>$1$key</name><value>$value</value></property>"
    done
    echo '</configuration>'
}

# Prints the first of ten ports in a row that are not in use, below the ephemeral range.
free_ports() {
    local first pattern
    while :; do
        first=$((20000 + RANDOM % 1200 * 10))
        pattern=$(printf ':%04X |' $(seq "$first" $((first + 9))))
        grep -qsE "${pattern%|}" /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$first"
}

shared_settings() {
    local port
    port=$(<"$dir/port")
    cat <<EOF
resourcemanager.hostname=127.0.0.1
resourcemanager.address=\${yarn.resourcemanager.hostname}:$port
resourcemanager.scheduler.address=\${yarn.resourcemanager.hostname}:$((port + 1))
resourcemanager.resource-tracker.address=127.0.0.1:$((port + 2))
resourcemanager.admin.address=127.0.0.1:$((port + 3))
resourcemanager.webapp.address=127.0.0.1:$((port + 4))
resourcemanager.connect.retry-interval.ms=250
resourcemanager.am.max-attempts=3
scheduler.minimum-allocation-mb=128
nm.liveness-monitor.expiry-interval-ms=15000
EOF
}

configure_shared() {
    mkdir -p "$dir/conf"
    free_ports >"$dir/port"
    # A node is named by the reverse look-up of its address. With no entry, that is the address.
    echo "127.0.0.1 localhost $(uname -n)" >"$dir/hosts"
    printf '%s\n' '127.0.0.2 /rack-a' '127.0.0.3 /rack-a' '127.0.0.4 /rack-b' >"$dir/racks"
    : >"$dir/excluded"
    shared_settings | site yarn. >"$dir/conf/yarn-site.xml"
    site '' >"$dir/conf/core-site.xml" <<EOF
hadoop.tmp.dir=$dir/tmp
net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping
net.topology.table.file.name=$dir/racks
ipc.client.connect.retry.interval=250
EOF
    site dfs. >"$dir/conf/hdfs-site.xml" <<EOF
nameservices=test
ha.namenodes.test=only
client.failover.proxy.provider.test=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider
namenode.rpc-address.test.only=127.0.0.1:$(($(<"$dir/port") + 8))
namenode.http-address.test.only=127.0.0.1:$(($(<"$dir/port") + 9))
EOF
    cat >"$dir/conf/log4j.properties" <<EOF
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
EOF
}

# accel: schedules by memory, cores and a GPU-like resource.
# plain: schedules by memory alone, as Hadoop does by default, and rolls its token key quickly.
configure_manager() {
    local calculator flavour
    case $1 in
    accel)
        calculator=DominantResourceCalculator
        flavour=$'resource-types=example.com/accel\nam.liveness-monitor.expiry-interval-ms=120000'
        ;;
    plain)
        calculator=DefaultResourceCalculator
        flavour=$'am.liveness-monitor.expiry-interval-ms=8000\nresourcemanager.am-rm-tokens.master-key-rolling-interval-secs=25'
        ;;
    *) usage ;;
    esac
    mkdir -p "$dir/rm"
    echo "$1" >"$dir/rm/flavour"
    site yarn. >"$dir/rm/yarn-site.xml" <<EOF
$(shared_settings)
$flavour
scheduler.maximum-allocation-mb=4096
resourcemanager.recovery.enabled=true
resourcemanager.fs.state-store.uri=file://$dir/rm/state
resourcemanager.work-preserving-recovery.scheduling-wait-ms=0
resourcemanager.nodemanagers.heartbeat-interval-ms=200
resourcemanager.nodes.exclude-path=$dir/excluded
resourcemanager.client.thread-count=4
resourcemanager.scheduler.client.thread-count=4
resourcemanager.resource-tracker.client.thread-count=4
resourcemanager.scheduler.monitor.enable=true
resourcemanager.monitor.capacity.preemption.monitoring_interval=500
resourcemanager.monitor.capacity.preemption.max_wait_before_kill=3000
resourcemanager.monitor.capacity.preemption.total_preemption_per_round=1.0
resourcemanager.monitor.capacity.preemption.natural_termination_factor=1.0
EOF
    site yarn.scheduler.capacity. >"$dir/rm/capacity-scheduler.xml" <<EOF
resource-calculator=org.apache.hadoop.yarn.util.resource.$calculator
maximum-am-resource-percent=1.0
node-locality-delay=40
root.queues=default,urgent
root.default.capacity=50
root.default.user-limit-factor=2
root.urgent.capacity=50
EOF
}

configure_node() {
    local home=$dir/$1 port
    port=$(<"$dir/port")
    mkdir -p "$home"
    site yarn. >"$home/yarn-site.xml" <<EOF
$(shared_settings)
resource-types=example.com/accel
nodemanager.hostname=$1
nodemanager.address=$1:$((port + 5))
nodemanager.localizer.address=$1:$((port + 6))
nodemanager.webapp.address=$1:$((port + 7))
nodemanager.local-dirs=$home/local-a,$home/local-b
nodemanager.log-dirs=$home/logs
nodemanager.resource.memory-mb=4096
nodemanager.resource.cpu-vcores=8
nodemanager.resource-type.example.com/accel=2
nodemanager.resource.memory.enforced=false
nodemanager.vmem-check-enabled=false
nodemanager.container-monitor.interval-ms=1000
nodemanager.container-manager.thread-count=4
nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=100
nodemanager.admin-env=BASH_ENV=$home/on-launch
EOF
    # Every container reads this first. Containers outlive a killed node, so `down` needs their ids.
    cat >"$home/on-launch" <<EOF
unset BASH_ENV
echo "\$\$ \$CONTAINER_ID" >>"$home/launches"
if [[ -e "$home/broken" ]]; then exit 17; fi
EOF
}

# A process id may have been reused, so we know our own processes by where they work.
working_directory() {
    readlink "/proc/$1/cwd" 2>/dev/null
}

is_running() {
    [[ -f $dir/$1/pid && $(working_directory "$(<"$dir/$1/pid")") == "$dir/$1" ]]
}

# Replaces this shell with a JVM that reads the configuration in directory $1 first.
exec_java() {
    exec java "${java_options[@]}" "-Djdk.net.hosts.file=$dir/hosts" "-Djava.io.tmpdir=$1" \
        -cp "$1:$dir/conf:$(<"$dir/classpath")" "${@:2}"
}

spawn() {
    local class=yarn.server.nodemanager.NodeManager
    if is_running "$1"; then return; fi
    case $1 in
    rm) class=yarn.server.resourcemanager.ResourceManager ;;
    hdfs)
        class=hdfs.server.namenode.NameNode
        mkdir -p "$dir/hdfs"
        (exec_java "$dir/hdfs" "org.apache.hadoop.$class" -format -force) &>"$dir/hdfs/log"
        ;;
    esac
    cd "$dir/$1"
    if [[ -f log ]]; then cat log >>earlier.log; fi
    : >log
    exec_java "$PWD" "org.apache.hadoop.$class" </dev/null >>log 2>&1 &
    echo $! >pid
    cd "$here"
}

await() {
    local sign='Registered with ResourceManager' deadline=$((SECONDS + 900))
    [[ $1 == rm ]] && sign='Transitioned to active state'
    [[ $1 == hdfs ]] && sign='Starting CacheReplicationMonitor'
    until grep -q "$sign" "$dir/$1/log"; do
        if ! is_running "$1" || ((SECONDS > deadline)); then
            tail -n 40 "$dir/$1/log" >&2
            echo "$1 did not start" >&2
            exit 1
        fi
        sleep 0.2
    done
}

kill_daemon() {
    if is_running "$1"; then kill -9 "$(<"$dir/$1/pid")"; fi
    while is_running "$1"; do sleep 0.05; done
}

start() {
    local daemon
    for daemon in "$@"; do spawn "$daemon"; done
    for daemon in "$@"; do await "$daemon"; done
}

up() {
    local daemon
    mvn -q -B -f "$here/pom.xml" "-Dhadoop.version=${HADOOP_VERSION:-3.4.2}" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath \
        "-Dmdep.outputFile=$dir/classpath"
    configure_shared
    configure_manager accel
    for daemon in "${nodes[@]}"; do configure_node "$daemon"; done
    start rm "${nodes[@]}"
}

down() {
    local daemon pid
    for daemon in "${nodes[@]}" rm hdfs; do
        kill_daemon "$daemon"
        [[ -f $dir/$daemon/launches ]] || continue
        while read -r pid _; do
            if [[ $(working_directory "$pid") == "$dir/$daemon"/* ]]; then
                kill -9 -- "-$pid" 2>/dev/null || true
            fi
        done <"$dir/$daemon/launches"
    done
}

usage() {
    sed -n '2,12s/^# \?//p' "$here/cluster.sh" >&2
    exit 2
}

(($# >= 2)) || usage
mkdir -p "$1"
dir=$(cd "$1" && pwd -P)
case $2:$# in
up:2) up ;;
down:2) down ;;
kill:3) kill_daemon "$3" ;;
start:*) start "${@:3}" ;;
configure:3) configure_manager "$3" ;;
rmadmin:*) exec_java "$dir/conf" org.apache.hadoop.yarn.client.cli.RMAdminCLI "${@:3}" ;;
dfs:*) exec_java "$dir/conf" org.apache.hadoop.fs.FsShell "${@:3}" ;;
*) usage ;;
esac
