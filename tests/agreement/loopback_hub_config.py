"""A hub with KubeSpawner's own form, profiles and hooks, whose servers are local processes.

Its profiles and Python come from values.yaml. A server's nvidia-smi lists what its pod asks for.
"""

import json
import os
import sys
from pathlib import Path
from subprocess import Popen

import kubespawner.spawner
import yaml
from jupyterhub.utils import maybe_future, random_port

c = get_config()  # noqa: F821

# No cluster is contacted.
kubespawner.spawner.load_config = lambda *args, **options: None
kubespawner.spawner.shared_client = lambda *args, **options: None


class LocalKubeSpawner(kubespawner.KubeSpawner):
    process = None

    async def start(self):
        await self.load_user_options()
        pod = await self.get_pod_manifest()
        if self.modify_pod_hook:
            pod = await maybe_future(self.modify_pod_hook(self, pod))
        home = Path("homes", self.user.name).resolve()
        home.mkdir(parents=True)
        self._write_nvidia_smi(pod, home)
        port = random_port()
        environment = {**os.environ, **self.get_env(), "HOME": str(home)}
        environment["PATH"] = str(home)
        environment["JUPYTERHUB_SERVICE_URL"] = f"http://127.0.0.1:{port}{self.server.base_url}"
        command = [sys.executable, "-m", "jupyterhub.singleuser", "--allow-root"]
        self.process = Popen(command, env=environment, cwd=home)
        return f"http://127.0.0.1:{port}"

    def _write_nvidia_smi(self, pod, folder):
        count = int(pod.spec.containers[0].resources.limits.get("nvidia.com/gpu", 0))
        model = "NVIDIA A100-SXM4-40GB" if "a100" in str(pod.spec.node_selector) else "Tesla T4"
        if count:
            (folder / "nvidia-smi").write_text("#!/bin/sh\n" + f"echo {model}\n" * count)
            (folder / "nvidia-smi").chmod(0o755)

    async def poll(self):
        return self.process.poll() if self.process else 0

    async def stop(self, now=False):
        if self.process:
            self.process.kill()
            self.process.wait()


hub = json.loads(Path("hub.json").read_text())
c.JupyterHub.update({key: hub[key] for key in ("base_url", "hub_port", "port", "services")})
c.JupyterHub.authenticator_class = "dummy"
c.Authenticator.allow_all = True
c.JupyterHub.spawner_class = LocalKubeSpawner
c.JupyterHub.db_url = "sqlite://"
c.JupyterHub.hub_ip = c.JupyterHub.ip = "127.0.0.1"
c.JupyterHub.tornado_settings = {"slow_spawn_timeout": 0}  # As z2jh has it.
c.ConfigurableHTTPProxy.should_start = False
c.ConfigurableHTTPProxy.api_url = os.environ["PROXY_API"]
c.KubeSpawner.namespace = "loopback"
c.KubeSpawner.events_enabled = False
c.Spawner.http_timeout = 120

values = yaml.safe_load(Path("values.yaml").read_text())
c.KubeSpawner.profile_list = values["singleuser"].get("profileList", [])
for _, code in sorted(values.get("hub", {}).get("extraConfig", {}).items()):
    exec(code)
