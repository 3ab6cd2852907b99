# Two nodes, set up as GKE sets up a CPU pool and a GPU pool.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
kubeadmConfigPatches:
  # Gives a pod that asks for nvidia.com/gpu the toleration for the GPU node's taint.
  - |
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        enable-admission-plugins: NodeRestriction,ExtendedResourceToleration
nodes:
  # The CPU node. Without its usual taint, it also runs the hub and the CPU users.
  - role: control-plane
    kubeadmConfigPatches:
      - |
        kind: InitConfiguration
        nodeRegistration:
          taints: []
  - role: worker
    labels:
      gpu-conformance/simulated-gpu: "true"
      cloud.google.com/gke-accelerator: nvidia-tesla-t4
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          taints:
            - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
