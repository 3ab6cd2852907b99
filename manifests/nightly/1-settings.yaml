# The nightly run's working folder.
apiVersion: v1
kind: ConfigMap
metadata: {name: nightly, namespace: gpu-conformance}
data:
  gpu-conformance.toml: |
    hub_namespace = "jhub"  # CHANGE: the hub's namespace
    cluster = "context:in-cluster"
    kubeconfig = "kubeconfig"
    max_gpus = 2
    deadline = 3600  # Raise the CronJob's activeDeadlineSeconds with it.

  # The suite uses only a context that is named. This one is the pod's own account.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    contexts:
      - name: in-cluster
        context: {cluster: this, user: pod}
    clusters:
      - name: this
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: pod
        user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}

  nightly.sh: |
    set -eu
    # As process 1, the shell would ignore it, and go on to start a run.
    trap 'exit 2' TERM
    gpu-conformance clean || echo "What killed runs left may still be there." >&2

    # Each night has a folder, named by its time. Tonight's and the baseline's count as kept.
    # shellcheck disable=SC2012
    last=$(ls "$REPORTS"/2*Z/report.json 2>/dev/null | tail -n 1)
    # shellcheck disable=SC2010
    for old in $(ls -dr "$REPORTS"/2*Z 2>/dev/null | grep -vxF "${last%/*}" | tail -n "+$((NIGHTS_KEPT - 1))"); do
      rm -r "$old"
    done
    exec gpu-conformance run --report-dir "$REPORTS/$(date -u +%Y%m%dT%H%M%SZ)" \
      ${last:+--baseline "$last"} "$@"
