# A function makes the profiles, and each profile has a hook that changes its pod.
singleuser:
  image:
    name: localhost/gpu-conformance/notebook
    tag: example
  startTimeout: 60
  storage:
    type: none
hub:
  extraConfig:
    profiles: |
      BUILDERS = []
      # for each mutant
      def label_lab000(spawner, pod):
          pod.metadata.labels["course"] = "lab000"
          pod.spec.containers[0].resources.limits["nvidia.com/gpu"] = "1"
          return pod
      def profile_lab000(spawner):
          override = {
              "mem_guarantee": "60G",
              "environment": {"COURSE": "lab000"},
              "node_selector": {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"},
              "tolerations": [{"key": "reserved", "operator": "Exists"}],
              "modify_pod_hook": lambda spawner: label_lab000,
          }
          return {
              "display_name": "1 x A100 GPU for lab000",
              "description": "Reserved for " + spawner.user.name,
              "slug": "reserved-lab000",
              "kubespawner_override": override,
          }
      BUILDERS.append(profile_lab000)
      # end
      def list_profiles(spawner):
          one_gpu = {"extra_resource_limits": {"nvidia.com/gpu": "1"}}
          profiles = [
              {"display_name": "CPU only", "slug": "cpu", "default": True},
              {"display_name": "1 x T4 GPU", "slug": "control", "kubespawner_override": one_gpu},
          ]
          return profiles + [build(spawner) for build in BUILDERS]
      c.KubeSpawner.profile_list = list_profiles
