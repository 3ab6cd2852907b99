# Volumes, an init container and a sidecar.
singleuser:
  image:
    name: localhost/gpu-conformance/notebook
    tag: example
  startTimeout: 60
  storage:
    type: none
    extraVolumes:
      - name: shm
        emptyDir:
          medium: Memory
    extraVolumeMounts:
      - name: shm
        mountPath: /dev/shm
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
    - display_name: 1 x T4 GPU for lab000
      description: With course data and a monitor
      slug: data-lab000
      kubespawner_override:
        environment:
          COURSE: lab000
        extra_resource_limits:
          nvidia.com/gpu: "1"
        volumes:
          scratch:
            name: scratch
            emptyDir:
              sizeLimit: 1Gi
        volume_mounts:
          scratch:
            name: scratch
            mountPath: /scratch
        init_containers:
          - name: prepare
            image: localhost/gpu-conformance/notebook:example
            command: [touch, /data/ready]
            volumeMounts:
              - name: scratch
                mountPath: /data
        extra_containers:
          - name: monitor
            image: localhost/gpu-conformance/notebook:example
            command: [sleep, "86400"]
    # end
