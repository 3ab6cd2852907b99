apiVersion: v1
kind: Namespace
metadata:
  name: gpu-simulator
  labels:
    # The plugin mounts folders of the node.
    pod-security.kubernetes.io/enforce: privileged
