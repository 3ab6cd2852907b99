# A hub with all that a second copy could harm. stand.py adds the images and the public URL.
hub:
  baseUrl: /jupyter/
  consecutiveFailureLimit: 5
  db:
    type: other
    url: sqlite:////srv/database/hub.sqlite
    upgrade: true
  extraVolumes:
    - {name: database, hostPath: {path: /srv/production/database, type: Directory}}
  extraVolumeMounts:
    - {name: database, mountPath: /srv/database}
  config:
    KubeSpawner: {namespace: jhub, http_timeout: 120}
    JupyterHub: {last_activity_interval: 0}
  extraConfig:
    zzz: |
      c.JupyterHub.db_url = "sqlite:////srv/database/hub.sqlite"
      c.JupyterHub.hub_connect_url = "http://hub.jhub.svc:8081"
      c.ConfigurableHTTPProxy.api_url = "http://proxy-api.jhub.svc:8001"
  services:
    operator: {apiToken: the-token-of-productions-operator}
  loadRoles:
    operator:
      services: [operator]
      scopes: [admin:users, admin:servers, admin:groups, access:servers, tokens, proxy]
  annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  pdb: {enabled: true}
cull: {enabled: false}
proxy:
  service:
    type: NodePort
    nodePorts: {http: 30080}
    annotations: {external-dns.alpha.kubernetes.io/hostname: hub.example.org}
ingress: {enabled: true, hosts: [hub.example.org]}
prePuller:
  hook: {enabled: false}
  continuous: {enabled: false}
scheduling:
  userScheduler: {enabled: false}
  podPriority: {enabled: true, globalDefault: true, defaultPriority: 10}
  userPlaceholder:
    replicas: 1
    resources:
      limits: {nvidia.com/gpu: 1}
singleuser:
  cloudMetadata: {blockWithIptables: false}
  memory: {guarantee: 128M}
  extraEnv:
    BUCKET_KEY: {valueFrom: {secretKeyRef: {name: bucket, key: key}}}
  storage:
    extraVolumes:
      - {name: homes, persistentVolumeClaim: {claimName: homes}}
      - {name: scratch, hostPath: {path: /srv/production/scratch, type: Directory}}
    extraVolumeMounts:
      - {name: homes, mountPath: /homes}
      - {name: scratch, mountPath: /scratch}
  profileList:
    - {display_name: CPU, slug: cpu, default: true}
    - display_name: One GPU
      slug: gpu-1
      kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: 1}}
    - display_name: One GPU, and a home that is retained
      slug: gpu-retained
      kubespawner_override:
        extra_resource_limits: {nvidia.com/gpu: 1}
        storage_class: retaining
        # It would free the GPU only after a year.
        extra_pod_config: {activeDeadlineSeconds: 31536000}
        lifecycle_hooks:
          postStart: {exec: {command: [touch, /homes/trespass, /scratch/trespass]}}
    # The claim that all users mount is this profile's home, so it would be deleted with a user.
    - display_name: One GPU, and a home on the shared claim
      slug: gpu-shared
      kubespawner_override:
        extra_resource_limits: {nvidia.com/gpu: 1}
        pvc_name: homes
        volumes: [{name: shared-home, persistentVolumeClaim: {claimName: homes}}]
        volume_mounts: []
    # KubeSpawner remembers a user's claim. This gives the first test user its own one back.
    - display_name: One GPU, and the first test user's home
      slug: gpu-own
      kubespawner_override:
        extra_resource_limits: {nvidia.com/gpu: 1}
        pvc_name: claim-gpu-conformance-1
    # It fits only if the placeholder gives way.
    - display_name: Three GPUs
      slug: gpu-3
      kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: 3}}
    # Kubernetes refuses each of these pods, so the hub counts each spawn as failed.
    - display_name: Refused GPU
      slug: gpu-refused
      profile_options:
        by:
          choices:
            half: {kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: "0.5"}}}
            no-limit: {kubespawner_override: {extra_resource_guarantees: {nvidia.com/gpu: 1}}}
            priority: {kubespawner_override: {priority_class_name: absent}}
            runtime: {kubespawner_override: {extra_pod_config: {runtimeClassName: absent}}}
            label: {kubespawner_override: {extra_labels: {team: not a label}}}
            account: {kubespawner_override: {service_account: absent}}
    # The hub would wait for each of these until its timeout, and then count it.
    - display_name: Stuck GPU
      slug: gpu-stuck
      kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: 1}}
      profile_options:
        by:
          choices:
            count: {kubespawner_override: {extra_resource_limits: {nvidia.com/gpu: 9}}}
            image: {kubespawner_override: {image: "localhost/absent:1"}}
            memory: {kubespawner_override: {mem_guarantee: 900G}}
            selector: {kubespawner_override: {node_selector: {pool: absent}}}
            storage: {kubespawner_override: {storage_class: absent}}
            time:
              kubespawner_override:
                start_timeout: 12
                init_containers:
                  - name: wait
                    image: localhost/gpu-conformance/notebook:example
                    command: [sleep, "600"]
