apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: reports, namespace: gpu-conformance}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: gpu-conformance}
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  # A night that was missed is not made up for in the day, when users need the GPUs.
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A retry would take GPUs again, and hide a failure that comes and goes.
      backoffLimit: 0
      # The suite's own deadline, and half an hour for starting and cleaning up.
      activeDeadlineSeconds: 5400
      template:
        metadata:
          labels:
            # For a hub whose network policy lets only labelled pods reach its proxy.
            hub.jupyter.org/network-access-proxy-http: "true"
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          # On SIGTERM the suite removes its servers, users and volumes, and writes its reports.
          terminationGracePeriodSeconds: 900
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: suite
              image: registry.invalid/gpu-conformance:0.1.0 # CHANGE: your build of the Dockerfile
              command: [sh, nightly.sh]
              args: [] # More options for `gpu-conformance run`.
              workingDir: /etc/gpu-conformance
              env:
                - {name: REPORTS, value: /reports}
                - {name: NIGHTS_KEPT, value: "30"}
                - {name: HOME, value: /tmp}
                - {name: GPU_CONFORMANCE_CACHE, value: /tmp/cache}
                - {name: PYTHONUNBUFFERED, value: "1"}
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {memory: 2Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: settings, mountPath: /etc/gpu-conformance, readOnly: true}
                - {name: reports, mountPath: /reports}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: settings, configMap: {name: nightly}}
            - {name: reports, persistentVolumeClaim: {claimName: reports}}
            - {name: tmp, emptyDir: {sizeLimit: 1Gi}}
