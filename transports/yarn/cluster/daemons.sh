# shellcheck shell=bash
# What cluster.sh and secure.sh share: configuring, starting and ending daemons on loopback.
#
# Each daemon works in a directory of its own under $dir. The script that sources this one defines
# `launch DAEMON`, which execs it, and `sign_of_life DAEMON`, which prints what its log says once it
# is ready. Its first argument is the cluster's directory.

here=$(cd "$(dirname "$0")" && pwd)
script=$here/$(basename "$0")

# Prints the comment at the top of the script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$script" >&2
    exit 2
}

(($# >= 2)) || usage
mkdir -p "$1"
dir=$(cd "$1" && pwd -P)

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

# Prints the first of thirty ports in a row that are not in use, below the ephemeral range.
free_ports() {
    local first pattern
    while :; do
        first=$((20000 + RANDOM % 400 * 30))
        pattern=$(printf ':%04X |' $(seq "$first" $((first + 29))))
        grep -qsE "${pattern%|}" /proc/net/tcp /proc/net/tcp6 || break
    done
    echo "$first"
}

# Resolves Hadoop, chooses the ports, and writes what every daemon reads.
prepare() {
    mvn -q -B -f "$here/pom.xml" "-Dhadoop.version=${HADOOP_VERSION:-3.4.2}" \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath \
        "-Dmdep.outputFile=$dir/classpath"
    mkdir -p "$dir/conf"
    free_ports >"$dir/port"
    # A node is named by the reverse look-up of its address. With no entry, that is the address.
    echo "127.0.0.1 localhost $(uname -n)" >"$dir/hosts"
    cat >"$dir/conf/log4j.properties" <<EOF
log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
EOF
}

# Prints the cluster's port number $1, from 0 to 29.
port() {
    echo $(($(<"$dir/port") + $1))
}

# Configures the node at address $1 with $2 MiB, and with the further settings on stdin.
configure_node() {
    local home=$dir/$1
    mkdir -p "$home"
    site yarn. >"$home/yarn-site.xml" <<EOF
$(cat)
nodemanager.hostname=$1
nodemanager.address=$1:$(port 5)
nodemanager.localizer.address=$1:$(port 6)
nodemanager.webapp.address=$1:$(port 7)
nodemanager.local-dirs=$home/local-a,$home/local-b
nodemanager.log-dirs=$home/logs
nodemanager.resource.memory-mb=$2
nodemanager.resource.cpu-vcores=8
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

# What exec_java runs the JVM under, and the file that holds its class path.
java_runner=()
class_path=$dir/classpath

# Replaces this shell with a JVM that reads the configuration in directory $1 first. $2 is the main
# class, less its "org.apache.hadoop.".
exec_java() {
    exec "${java_runner[@]}" java "${java_options[@]}" "-Djdk.net.hosts.file=$dir/hosts" "-Djava.io.tmpdir=$1" \
        -cp "$1:$dir/conf:$(<"$class_path")" "org.apache.hadoop.$2" "${@:3}"
}

spawn() {
    if is_running "$1"; then return; fi
    mkdir -p "$dir/$1"
    cd "$dir/$1" || exit
    if [[ -f log ]]; then cat log >>earlier.log; fi
    : >log
    launch "$1" </dev/null >>log 2>&1 &
    echo $! >pid
    cd "$here" || exit
}

await() {
    local sign deadline=$((SECONDS + 900))
    sign=$(sign_of_life "$1")
    until grep -q "$sign" "$dir/$1/log"; do
        if ! is_running "$1" || ((SECONDS > deadline)); then
            tail -n 40 "$dir/$1/log" >&2
            echo "$1 did not start" >&2
            exit 1
        fi
        sleep 0.2
    done
}

start() {
    local daemon
    for daemon in "$@"; do spawn "$daemon"; done
    for daemon in "$@"; do await "$daemon"; done
}

# Sends signal $1 to daemon $2.
signal_daemon() {
    if is_running "$2"; then kill -s "$1" "$(<"$dir/$2/pid")"; fi
}

end_daemon() {
    signal_daemon "$1" "$2"
    while is_running "$2"; do sleep 0.05; done
}

# Kills the daemons that are named, and every container that they started.
end_all() {
    local daemon pid
    for daemon in "$@"; do
        end_daemon KILL "$daemon"
        [[ -f $dir/$daemon/launches ]] || continue
        while read -r pid _; do
            if [[ $(working_directory "$pid") == "$dir/$daemon"/* ]]; then
                kill -9 -- "-$pid" 2>/dev/null || true
            fi
        done <"$dir/$daemon/launches"
    done
}
