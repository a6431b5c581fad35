#!/usr/bin/env bash
# A real YARN cluster on loopback: one ResourceManager and three NodeManagers, each its own JVM.
#
#   cluster.sh DIR up                 resolve Hadoop, write the configuration, start everything
#   cluster.sh DIR down               end every daemon, and every container that they started
#   cluster.sh DIR kill DAEMON        kill -9 one of rm, hdfs, 127.0.0.2, 127.0.0.3 and 127.0.0.4
#   cluster.sh DIR stop DAEMON        let one shut down in good order
#   cluster.sh DIR start DAEMON...    start those that are not running; hdfs is a lone name node
#   cluster.sh DIR configure FLAVOUR  choose the manager's next configuration: accel, plain or fair
#   cluster.sh DIR rmadmin ARGS...    run `yarn rmadmin`
#   cluster.sh DIR dfs ARGS...        run `hdfs dfs`
#
# A fourth node, 127.0.0.5, runs only when it is started by name, which needs root. It is larger than
# the others, and runs as the user nobody.
#
# Clients use HADOOP_CONF_DIR=DIR/conf. Needs Linux, Java 17 or later, and Maven.
set -euo pipefail

# shellcheck source-path=SCRIPTDIR source=daemons.sh
source "$(dirname "$0")/daemons.sh"
nodes=(127.0.0.2 127.0.0.3 127.0.0.4)
large_node=127.0.0.5

shared_settings() {
    cat <<EOF
resourcemanager.hostname=127.0.0.1
resourcemanager.address=\${yarn.resourcemanager.hostname}:$(port 0)
resourcemanager.scheduler.address=\${yarn.resourcemanager.hostname}:$(port 1)
resourcemanager.resource-tracker.address=127.0.0.1:$(port 2)
resourcemanager.admin.address=127.0.0.1:$(port 3)
resourcemanager.webapp.address=127.0.0.1:$(port 4)
resourcemanager.connect.retry-interval.ms=250
resourcemanager.am.max-attempts=3
scheduler.minimum-allocation-mb=128
nm.liveness-monitor.expiry-interval-ms=15000
EOF
}

configure_shared() {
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
namenode.rpc-address.test.only=127.0.0.1:$(port 8)
namenode.http-address.test.only=127.0.0.1:$(port 9)
EOF
}

# accel: schedules by memory, cores and a GPU-like resource.
# plain: schedules by memory alone, as Hadoop does by default, and rolls its token key quickly.
# fair: as accel, with the fair scheduler. Its queue "capped" has half of the memory and no accel.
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
    fair)
        calculator=DominantResourceCalculator
        flavour="resource-types=example.com/accel
resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler
resource-types.memory-mb.increment-allocation=128
scheduler.fair.allocation.file=$dir/rm/queues.xml"
        ;;
    *) usage ;;
    esac
    mkdir -p "$dir/rm"
    echo "$1" >"$dir/rm/flavour"
    site yarn. >"$dir/rm/yarn-site.xml" <<EOF
$(shared_settings)
$flavour
scheduler.maximum-allocation-mb=6144
resourcemanager.recovery.enabled=true
resourcemanager.fs.state-store.uri=file://$dir/rm/state
resourcemanager.work-preserving-recovery.scheduling-wait-ms=0
resourcemanager.nodemanagers.heartbeat-interval-ms=200
resourcemanager.nodes.exclude-path=$dir/excluded
resourcemanager.client.thread-count=4
resourcemanager.scheduler.client.thread-count=4
resourcemanager.resource-tracker.client.thread-count=4
resourcemanager.scheduler.monitor.enable=$([[ $1 == fair ]] && echo false || echo true)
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
    cat >"$dir/rm/queues.xml" <<EOF
<allocations>
  <queue name="default"/>
  <queue name="urgent"/>
  <queue name="capped"><maxResources>memory-mb=6144,vcores=8,example.com/accel=0</maxResources></queue>
</allocations>
EOF
}

node_settings() {
    shared_settings
    echo 'resource-types=example.com/accel'
    echo 'nodemanager.resource-type.example.com/accel=2'
}

# Makes exec_java run as nobody, with copies of the jars, since Maven's own may be out of its reach.
become_nobody() {
    local jars
    ((EUID == 0)) || { echo "only root can start a node as another user" >&2; exit 1; }
    IFS=: read -ra jars <<<"$(<"$dir/classpath")"
    mkdir -p jars
    cp -u "${jars[@]}" jars
    (IFS=: && echo "${jars[*]/#*\//$PWD/jars/}") >classpath
    chown -R 65534:65534 .
    chmod a+x "$dir"
    java_runner=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    class_path=$PWD/classpath
}

launch() {
    case $1 in
    rm) exec_java "$PWD" yarn.server.resourcemanager.ResourceManager ;;
    hdfs)
        (exec_java "$PWD" hdfs.server.namenode.NameNode -format -force)
        exec_java "$PWD" hdfs.server.namenode.NameNode
        ;;
    "$large_node") become_nobody ;;&
    *) exec_java "$PWD" yarn.server.nodemanager.NodeManager ;;
    esac
}

sign_of_life() {
    case $1 in
    rm) echo 'Transitioned to active state' ;;
    hdfs) echo 'Starting CacheReplicationMonitor' ;;
    *) echo 'Registered with ResourceManager' ;;
    esac
}

up() {
    local node
    prepare
    configure_shared
    configure_manager accel
    for node in "${nodes[@]}"; do node_settings | configure_node "$node" 4096; done
    node_settings | configure_node "$large_node" 6144
    start rm "${nodes[@]}"
}

case $2:$# in
up:2) up ;;
down:2) end_all "${nodes[@]}" "$large_node" rm hdfs ;;
kill:3) end_daemon KILL "$3" ;;
stop:3) end_daemon TERM "$3" ;;
start:*) start "${@:3}" ;;
configure:3) configure_manager "$3" ;;
rmadmin:*) exec_java "$dir/conf" yarn.client.cli.RMAdminCLI "${@:3}" ;;
dfs:*) exec_java "$dir/conf" fs.FsShell "${@:3}" ;;
*) usage ;;
esac
