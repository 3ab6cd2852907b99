# A profile whose choices decide the GPU.
singleuser:
  image:
    name: localhost/gpu-conformance/notebook
    tag: example
  startTimeout: 60
  storage:
    type: none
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
    - display_name: GPU workstation for lab000
      description: Pick the hardware that your project needs
      slug: workstation-lab000
      kubespawner_override:
        environment:
          COURSE: lab000
        extra_resource_limits:
          nvidia.com/gpu: "1"
        node_selector:
          cloud.google.com/gke-accelerator: nvidia-tesla-t4
      profile_options:
        hardware:
          display_name: Hardware
          choices:
            pair:
              display_name: 2 x T4
              default: true
              kubespawner_override:
                extra_resource_limits:
                  nvidia.com/gpu: "2"
            large:
              display_name: 1 x A100
              kubespawner_override:
                mem_guarantee: 60G
                node_selector:
                  cloud.google.com/gke-accelerator: nvidia-tesla-a100
                tolerations:
                  - key: reserved
                    operator: Exists
    # end
