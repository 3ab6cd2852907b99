# Python reads the form, and each profile gets its GPUs from a hook of its own.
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
    - display_name: 2 x T4 GPU for lab000
      description: For the deep learning course
      slug: course-lab000
    # end
hub:
  extraConfig:
    10-form: |
      def read_form(form):
          options = {"profile": form["profile"][0]}
          options["project"] = form.get("project", ["teaching"])[0]
          return options
      c.KubeSpawner.options_from_form = read_form
    20-hooks: |
      HOOKS = {}
      # for each mutant
      async def prepare_lab000(spawner):
          state = await spawner.user.get_auth_state() or {}
          spawner.environment["COURSE"] = "lab000"
          spawner.environment["TEAM"] = state.get("team", "students")
          gpus = 2
          spawner.extra_resource_limits = {"nvidia.com/gpu": str(gpus)}
          spawner.node_selector = {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4"}
          spawner.mem_limit = "4G"
          spawner.log.info("Prepared a server for %s", spawner.user.name)
      HOOKS["course-lab000"] = prepare_lab000
      # end
      async def before_spawn(spawner):
          hook = HOOKS.get(spawner.user_options.get("profile"))
          if hook:
              await hook(spawner)
      c.KubeSpawner.pre_spawn_hook = before_spawn
