"""Runs in the test hub after all other configuration, with `c` and `RUN` already defined.

It cuts the hub off from production, admits the suite, and tells the suite which profiles the hub
really has. Python can set anything that Helm values can, so this cannot be done in values.
"""


def _adapt_for_gpu_conformance(c, run):
    import copy
    import json

    from jupyterhub import apihandlers
    from jupyterhub.scopes import needs_scope
    from jupyterhub.utils import maybe_future
    from kubernetes_asyncio.client import V1Volume
    from kubespawner import KubeSpawner
    from kubespawner.utils import get_k8s_model
    from traitlets.config import LazyConfigValue

    adaptations = []

    def current(section, trait, default):
        value = c[section].get(trait, default)
        return value.get_value(default) if isinstance(value, LazyConfigValue) else value

    def pin(section, trait, value, change=None):
        """Values may be secrets, so an adaptation names only the setting."""
        if change and current(section, trait, value) != value:
            adaptations.append({"setting": f"c.{section}.{trait}", "change": change})
        c[section][trait] = value

    pin("JupyterHub", "authenticator_class", "null", "no login")
    pin("Authenticator", "enable_auth_state", False, "off: there is no login")
    pin("JupyterHub", "db_url", "sqlite://", "a database in memory")
    pin("JupyterHub", "db_kwargs", {})
    for trait in ("api_tokens", "service_tokens"):
        pin("JupyterHub", trait, {}, "none, so that production's tokens do not work here")
    for trait in ("subdomain_host", "public_url", "ssl_cert", "ssl_key"):
        if trait in c.JupyterHub:
            pin("JupyterHub", trait, "", "unset: the hub is reached through a tunnel")
    if "bind_url" in c.JupyterHub:
        pin("JupyterHub", "bind_url", f"http://:8000{run['base_url']}", "the test hub's own")
    pin("JupyterHub", "base_url", run["base_url"], "the test hub's own")
    pin("JupyterHub", "hub_bind_url", "http://:8081", "the test hub's own")
    pin("JupyterHub", "hub_connect_url", "http://hub:8081", "the test hub's own")
    pin("ConfigurableHTTPProxy", "api_url", "http://proxy-api:8001", "the test hub's own")
    pin("ConfigurableHTTPProxy", "should_start", False, "the proxy has its own pod")

    # Answer a spawn request at once, as z2jh does, so that the suite can watch the pod.
    tornado = current("JupyterHub", "tornado_settings", {})
    pin("JupyterHub", "tornado_settings", {**tornado, "slow_spawn_timeout": 0})

    # A section for a subclass wins over KubeSpawner's, so each spawner's is pinned.
    chosen = getattr(current("JupyterHub", "spawner_class", ""), "__name__", "KubeSpawner")
    spawners = sorted({"KubeSpawner", chosen, *(s for s in c if s.endswith("Spawner"))})
    for section in spawners:
        pin(section, "consecutive_failure_limit", 0, "0, so that failed spawns cannot exit the hub")
        pin(section, "auth_state_hook", None, "unset: there is no login")
        if section != "Spawner":
            pin(section, "namespace", run["namespace"], "the test hub's own")
            pin(section, "enable_user_namespaces", False, "off")
            pin(section, "storage_pvc_ensure", False, "off: home folders are not kept")
        if "hub_connect_url" in c[section]:
            pin(section, "hub_connect_url", "http://hub:8081", "the test hub's own")

    if least := run["least_start_timeout"]:
        for section in spawners:
            longer = max(least, current(section, "start_timeout", 0))
            pin(section, "start_timeout", longer, f"{longer} s: the nodes must pull every image")

    culler = "jupyterhub-idle-culler"
    services = [s for s in current("JupyterHub", "services", []) if s["name"] == culler]
    pin("JupyterHub", "services", services, "none but the idle culler")
    roles = [
        {**role, "services": [s["name"] for s in services if s["name"] in role.get("services", [])]}
        for role in current("JupyterHub", "load_roles", [])
    ]
    name = "gpu-conformance"
    c.JupyterHub.services = [*services, {"name": name, "api_token": run["token"]}]
    c.JupyterHub.load_roles = [*roles, {"name": name, "services": [name], "scopes": run["scopes"]}]

    # Shared storage belongs to production, and init containers often chown it.
    make_pod = KubeSpawner.get_pod_manifest
    local = {"name", "empty_dir", "config_map", "secret", "projected", "downward_api"}

    def on_empty_volumes(pod):
        replaced = []
        for index, volume in enumerate(pod.spec.volumes or []):
            fields = get_k8s_model(V1Volume, volume).to_dict()
            host_path = (fields["host_path"] or {}).get("path", "")
            if "nvidia" in host_path or host_path.startswith("/dev/"):
                continue  # A way to reach the GPU, which is what is being tested.
            if any(value is not None for key, value in fields.items() if key not in local):
                pod.spec.volumes[index] = V1Volume(name=fields["name"], empty_dir={})
                replaced.append(fields["name"])
        if replaced:
            pod.metadata.annotations["gpu-conformance/emptied-volumes"] = ",".join(replaced)
        return pod

    async def get_pod_manifest(self):
        return on_empty_volumes(await make_pod(self))

    KubeSpawner.get_pod_manifest = get_pod_manifest

    def known_traits(holder, spawner):
        overrides = holder.get("kubespawner_override") or {}
        holder["kubespawner_override"] = {
            trait: value(spawner) if callable(value) else value
            for trait, value in overrides.items()
            if trait in run["traits"]
        }

    class Catalogue(apihandlers.APIHandler):
        @needs_scope("read:servers")
        async def get(self, user_name):
            spawner = self.find_user(user_name).spawner
            if not isinstance(spawner, KubeSpawner):
                self.write({"error": f"its spawner is {type(spawner).__name__}, not KubeSpawner"})
                return
            profiles = spawner.profile_list
            if callable(profiles):
                profiles = await maybe_future(profiles(spawner))
            profiles = copy.deepcopy(profiles or [])
            for profile in profiles:
                known_traits(profile, spawner)
                for option in (profile.get("profile_options") or {}).values():
                    for choice in (option.get("choices") or {}).values():
                        known_traits(choice, spawner)
            base = {trait: getattr(spawner, trait) for trait in run["traits"]}
            answer = {"base": base, "profiles": profiles, "adaptations": adaptations}
            answer["per_user"] = callable(spawner.profile_list)
            self.write(json.dumps(answer, default=str))

    apihandlers.default_handlers.append((r"/api/gpu-conformance/([^/]+)", Catalogue))


_adapt_for_gpu_conformance(c, RUN)
