#!/usr/bin/env bash
# Starts and stops a Kubernetes control plane on loopback, for test.sh and for the test that kills
# the API server. The programs are in KUBERNETES_BIN, and all state goes in CONTROL_PLANE_DIR.
set -euo pipefail
bin=$(realpath "${KUBERNETES_BIN:?}")
cd "${CONTROL_PLANE_DIR:?}"

launch() {
    local program=$1
    shift
    "$bin/$program" "$@" </dev/null >>"$program.log" 2>&1 &
    echo $! >"$program.pid"
}

running() {
    [[ -f $1.pid && $(ps -o stat= -p "$(<"$1.pid")") == [^Z]* ]]
}

end() {
    if running "$1"; then kill -KILL "$(<"$1.pid")" || true; fi
    while running "$1"; do sleep 0.1; done
    rm -f "$1.pid"
}

# Prints the first of three unused ports, below the range that outgoing connections take.
free_ports() {
    local port
    while port=$((20000 + RANDOM % 10000)); do
        [[ -z $(ss -Htan "sport >= :$port and sport <= :$((port + 2))") ]] && break
    done
    echo "$port"
}

write_credentials() {
    openssl rand -hex 16 >token
    echo "$(<token),admin,admin,system:masters" >tokens.csv
    openssl genrsa -out accounts.key 2048 2>/dev/null
    cat >admin.kubeconfig <<EOF
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
users: [{name: admin, user: {token: "$(<token)"}}]
clusters:
  - name: test
    cluster: {server: "https://127.0.0.1:$(<port)", certificate-authority: "$PWD/certs/apiserver.crt"}
EOF
}

start_etcd() {
    local clients=http://127.0.0.1:$(($(<port) + 1)) peers=http://127.0.0.1:$(($(<port) + 2))
    launch etcd --data-dir etcd --listen-client-urls "$clients" --advertise-client-urls "$clients" \
        --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" \
        --initial-cluster "default=$peers"
}

start_apiserver() {
    launch kube-apiserver --etcd-servers "http://127.0.0.1:$(($(<port) + 1))" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$(<port)" \
        --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
        --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC \
        --service-account-issuer wharfinger-tests --service-account-key-file accounts.key \
        --service-account-signing-key-file accounts.key \
        --disable-admission-plugins ServiceAccount,TaintNodesByCondition
    local deadline=$((SECONDS + 300))
    until curl --silent --fail --max-time 10 --noproxy '*' --cacert certs/apiserver.crt \
        --header "Authorization: Bearer $(<token)" "https://127.0.0.1:$(<port)/readyz" >/dev/null; do
        if ((SECONDS > deadline)) || ! running kube-apiserver || ! running etcd; then
            tail -n 20 etcd.log kube-apiserver.log >&2
            echo "The API server did not become ready." >&2
            exit 1
        fi
        sleep 0.3
    done
}

start_controllers() {
    local common=(--kubeconfig admin.kubeconfig --leader-elect=false --secure-port 0
        --kube-api-qps 500 --kube-api-burst 500)
    launch kube-scheduler "${common[@]}"
    local controllers=garbage-collector-controller,resourcequota-controller
    controllers+=,node-lifecycle-controller,taint-eviction-controller
    # The stand-in kubelet sends no heartbeats, so a node is unreachable only when a test says so.
    launch kube-controller-manager "${common[@]}" --controllers "$controllers" \
        --node-monitor-period 1s --node-monitor-grace-period 24h --node-startup-grace-period 24h
}

case ${1:-} in
start)
    free_ports >port
    write_credentials
    start_etcd
    start_apiserver
    start_controllers
    ;;
stop) for program in kube-controller-manager kube-scheduler kube-apiserver etcd; do end $program; done ;;
kill-apiserver) end kube-apiserver ;;
start-apiserver)
    start_apiserver
    # Left alone, these would back off for up to a minute before they noticed.
    end kube-controller-manager
    end kube-scheduler
    start_controllers
    ;;
*)
    echo "usage: $0 start|stop|kill-apiserver|start-apiserver" >&2
    exit 2
    ;;
esac
