# Placement by selector and toleration, a home volume, and an image that needs search paths.
singleuser:
  image:
    name: localhost/gpu-conformance/notebook
    tag: example
  startTimeout: 60
  storage:
    capacity: 2Gi
    dynamic:
      storageClass: standard
  memory:
    guarantee: 512M
    limit: 2G
  profileList:
    - display_name: CPU only
      slug: cpu
      default: true
    - display_name: 1 x T4 GPU
      slug: control
      kubespawner_override:
        extra_resource_limits:
          nvidia.com/gpu: "1"
    # for each mutant
    - display_name: 1 x A100 GPU for lab000
      description: For training large models
      slug: research-lab000
      kubespawner_override:
        image: localhost/gpu-conformance/notebook:no-driver-paths
        cpu_guarantee: 0.5
        mem_guarantee: 60G
        mem_limit: 64G
        extra_resource_limits:
          nvidia.com/gpu: "1"
        node_selector:
          cloud.google.com/gke-accelerator: nvidia-tesla-a100
        tolerations:
          - key: reserved
            operator: Equal
            value: research
            effect: NoSchedule
        environment:
          COURSE: lab000
          PATH: /usr/local/nvidia/bin:/usr/local/bin:/usr/bin:/bin
          LD_LIBRARY_PATH: /usr/local/nvidia/lib64
    # end
