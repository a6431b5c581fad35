#!/usr/bin/env bash
# A Hadoop cluster with Kerberos on loopback: a KDC, a name node, a data node, a pair of
# ResourceManagers and two NodeManagers. Its users are ada, and bob, for whom ada may act.
#
#   secure.sh DIR up                   write the configuration, start everything, and log ada in
#   secure.sh DIR down                 end every daemon, and every container that they started
#   secure.sh DIR kill DAEMON          kill -9 one of nn, dn, rm1, rm2, 127.0.0.2 and 127.0.0.3
#   secure.sh DIR freeze DAEMON        make one hang until it is killed
#   secure.sh DIR start DAEMON...      start those that are not running; a manager starts as a standby
#   secure.sh DIR activate MANAGER     make rm1 or rm2 the active one; the other must not be
#   secure.sh DIR deactivate MANAGER   make it a standby
#   secure.sh DIR protect LEVEL        start again with that hadoop.rpc.protection in place of privacy
#   secure.sh DIR kinit ARGS...        run `kinit` for ada
#   secure.sh DIR dfs ARGS...          run `hdfs dfs` as the superuser
#   secure.sh DIR dtutil ARGS...       run `hadoop dtutil` as ada
#
# Clients use HADOOP_CONF_DIR=DIR/conf, KRB5_CONFIG=DIR/krb5.conf and KRB5CCNAME=DIR/ada.cache.
# Needs Linux, Java 17 or later, Maven, and MIT Kerberos's krb5kdc, kdb5_util, kadmin.local and kinit.
set -euo pipefail

# shellcheck source-path=SCRIPTDIR source=daemons.sh
source "$(dirname "$0")/daemons.sh"
nodes=(127.0.0.2 127.0.0.3)
realm=WHARFINGER.TEST
keytab=$dir/service.keytab

export KRB5_CONFIG=$dir/krb5.conf KRB5_KDC_PROFILE=$dir/kdc/kdc.conf
java_options+=("-Djava.security.krb5.conf=$KRB5_CONFIG")

configure_kerberos() {
    local service
    mkdir -p "$dir/kdc"
    cat >"$KRB5_CONFIG" <<EOF
[libdefaults]
default_realm = $realm
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
qualify_shortname = ""
udp_preference_limit = 1
[realms]
$realm = {
  kdc = 127.0.0.1:$(port 20)
}
EOF
    cat >"$KRB5_KDC_PROFILE" <<EOF
[kdcdefaults]
kdc_listen = 127.0.0.1:$(port 20)
kdc_tcp_listen = 127.0.0.1:$(port 20)
[realms]
$realm = {
  database_name = $dir/kdc/principals
  key_stash_file = $dir/kdc/stash
  supported_enctypes = aes256-cts-hmac-sha1-96:normal
}
[logging]
default = STDERR
EOF
    {
        kdb5_util create -s -r "$realm" -P "$(head -c 18 /dev/urandom | base64)"
        for service in nn dn rm nm HTTP; do
            kadmin.local addprinc -randkey "$service/localhost"
            kadmin.local ktadd -k "$keytab" "$service/localhost"
        done
        kadmin.local addprinc -randkey ada
        kadmin.local ktadd -k "$dir/ada.keytab" ada
    } &>"$dir/kdc/setup.log" || { cat "$dir/kdc/setup.log" >&2; exit 1; }
}

configure_core() {
    site '' >"$dir/conf/core-site.xml" <<EOF
fs.defaultFS=hdfs://test
hadoop.tmp.dir=$dir/tmp
hadoop.security.authentication=kerberos
hadoop.security.authorization=true
hadoop.rpc.protection=$1
hadoop.security.auth_to_local=RULE:[2:\$1](nn|dn)s/.*/hdfs/ RULE:[2:\$1](rm|nm)s/.*/yarn/ DEFAULT
hadoop.user.group.static.mapping.overrides=ada=;bob=;eve=;hdfs=;yarn=
hadoop.proxyuser.ada.hosts=127.0.0.1
hadoop.proxyuser.ada.users=bob
ipc.client.connect.retry.interval=250
EOF
}

configure_hdfs() {
    site '' >"$dir/conf/hdfs-site.xml" <<EOF
ignore.secure.ports.for.testing=true
dfs.nameservices=test
dfs.ha.namenodes.test=only
dfs.client.failover.proxy.provider.test=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider
dfs.namenode.rpc-address.test.only=localhost:$(port 8)
dfs.namenode.http-address.test.only=localhost:$(port 9)
dfs.namenode.safemode.extension=0
dfs.namenode.kerberos.principal=nn/_HOST@$realm
dfs.namenode.keytab.file=$keytab
dfs.datanode.hostname=localhost
dfs.datanode.address=localhost:$(port 21)
dfs.datanode.http.address=localhost:$(port 22)
dfs.datanode.ipc.address=localhost:$(port 23)
dfs.datanode.kerberos.principal=dn/_HOST@$realm
dfs.datanode.keytab.file=$keytab
dfs.web.authentication.kerberos.principal=HTTP/_HOST@$realm
dfs.web.authentication.kerberos.keytab=$keytab
dfs.block.access.token.enable=true
dfs.data.transfer.protection=privacy
dfs.encrypt.data.transfer.cipher.suites=AES/CTR/NoPadding
dfs.replication=1
EOF
}

# The logs' file system is named by its address, so that it needs a token of its own.
shared_settings() {
    local manager first
    for manager in 1 2; do
        first=$((5 + 5 * manager))
        cat <<EOF
resourcemanager.address.rm$manager=localhost:$(port $first)
resourcemanager.scheduler.address.rm$manager=localhost:$(port $((first + 1)))
resourcemanager.resource-tracker.address.rm$manager=localhost:$(port $((first + 2)))
resourcemanager.admin.address.rm$manager=localhost:$(port $((first + 3)))
resourcemanager.webapp.address.rm$manager=localhost:$(port $((first + 4)))
EOF
    done
    cat <<EOF
resourcemanager.ha.enabled=true
resourcemanager.ha.automatic-failover.enabled=false
resourcemanager.ha.rm-ids=rm1,rm2
resourcemanager.cluster-id=test
resourcemanager.connect.retry-interval.ms=250
resourcemanager.principal=rm/_HOST@$realm
nodemanager.principal=nm/localhost@$realm
nodemanager.remote-app-log-dir=hdfs://localhost:$(port 8)/logs
log-aggregation-enable=true
scheduler.minimum-allocation-mb=128
EOF
}

# So that logs can be collected, tokens outlive their application by the nodes' expiry.
configure_manager() {
    mkdir -p "$dir/$1"
    site yarn. >"$dir/$1/yarn-site.xml" <<EOF
$(shared_settings)
resourcemanager.ha.id=$1
resourcemanager.keytab=$keytab
resourcemanager.recovery.enabled=true
resourcemanager.fs.state-store.uri=file://$dir/state
resourcemanager.work-preserving-recovery.scheduling-wait-ms=0
resourcemanager.nodemanagers.heartbeat-interval-ms=200
resourcemanager.client.thread-count=4
resourcemanager.scheduler.client.thread-count=4
resourcemanager.resource-tracker.client.thread-count=4
resourcemanager.application-https.policy=LENIENT
resourcemanager.delayed.delegation-token.removal-interval-ms=500
nm.liveness-monitor.expiry-interval-ms=20000
EOF
    site yarn.scheduler.capacity. >"$dir/$1/capacity-scheduler.xml" <<EOF
maximum-am-resource-percent=1.0
root.queues=default
root.default.capacity=100
EOF
}

# A node makes each application's log directory with its token, and then copies nothing there. Under
# Kerberos it could read the logs only with Hadoop's native library, which Maven does not have.
node_settings() {
    shared_settings
    cat <<EOF
nodemanager.keytab=$keytab
nodemanager.log-aggregation.policy.class=org.apache.hadoop.yarn.server.nodemanager.containermanager.logaggregation.NoneContainerLogAggregationPolicy
EOF
}

launch() {
    case $1 in
    kdc) exec krb5kdc -n ;;
    nn)
        [[ -d $dir/tmp/dfs/name ]] || (exec_java "$PWD" hdfs.server.namenode.NameNode -format)
        exec_java "$PWD" hdfs.server.namenode.NameNode
        ;;
    dn) exec_java "$PWD" hdfs.server.datanode.DataNode ;;
    rm?) exec_java "$PWD" yarn.server.resourcemanager.ResourceManager ;;
    *) exec_java "$PWD" yarn.server.nodemanager.NodeManager ;;
    esac
}

sign_of_life() {
    case $1 in
    kdc) echo 'commencing operation' ;;
    nn) echo 'Starting CacheReplicationMonitor' ;;
    dn) echo 'Successfully sent block report' ;;
    rm?) echo "IPC Server listener on $(port $((8 + 5 * ${1#rm}))): starting" ;;
    *) echo 'Registered with ResourceManager' ;;
    esac
}

# Runs one of Hadoop's tools as the principal $1.
tool() (
    export KRB5CCNAME=$dir/${1%/*}.cache
    exec_java "$dir/conf" "${@:2}"
)

dfs() {
    tool nn fs.FsShell "$@"
}

# The check that the other manager is not active fails while it is down, so it is left out.
activate() {
    tool rm yarn.client.cli.RMAdminCLI -transitionToActive --forceactive "$1"
}

start_hadoop() {
    local daemon
    for daemon in nn rm1 dn rm2 "${nodes[@]}"; do spawn "$daemon"; done
    start nn rm1
    activate rm1
    start dn rm2 "${nodes[@]}"
}

up() {
    local daemon
    prepare
    configure_kerberos
    configure_core privacy
    configure_hdfs
    shared_settings | site yarn. >"$dir/conf/yarn-site.xml"
    for daemon in rm1 rm2; do configure_manager "$daemon"; done
    for daemon in "${nodes[@]}"; do node_settings | configure_node "$daemon" 4096; done
    start kdc
    for daemon in nn rm; do kinit -c "$dir/$daemon.cache" -kt "$keytab" "$daemon/localhost"; done
    kinit -c "$dir/ada.cache" -kt "$dir/ada.keytab" ada
    start_hadoop
    # Any user may then make a directory at the top, and the nodes make the one for logs.
    dfs -chmod 1777 /
}

protect() {
    end_all "${nodes[@]}" rm1 rm2 dn nn
    rm -rf "$dir/state"
    configure_core "$1"
    start_hadoop
}

case $2:$# in
up:2) up ;;
down:2) end_all "${nodes[@]}" rm1 rm2 dn nn kdc ;;
kill:3) end_daemon KILL "$3" ;;
freeze:3) signal_daemon STOP "$3" ;;
start:*) start "${@:3}" ;;
activate:3) activate "$3" ;;
deactivate:3) tool rm yarn.client.cli.RMAdminCLI -transitionToStandby "$3" ;;
protect:3) protect "$3" ;;
kinit:*) kinit -kt "$dir/ada.keytab" "${@:3}" ada ;;
dfs:*) dfs "${@:3}" ;;
dtutil:*) tool ada security.token.DtUtilShell "${@:3}" ;;
*) usage ;;
esac
