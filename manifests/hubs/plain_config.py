"""The plain hub's jupyterhub_config.py: defaults for a cluster, the team's file, the harness."""

from pathlib import Path

c = get_config()
c.JupyterHub.spawner_class = "kubespawner.KubeSpawner"
c.JupyterHub.cleanup_servers = False

for name in ("team_config.py", "harness.py"):
    path = Path(__file__).with_name(name)
    scope = {"c": c, "get_config": get_config, "__file__": str(path), "__name__": path.stem}
    exec(compile(path.read_bytes(), str(path), "exec"), scope)

# The proxy's pod has its token from the environment, and so must the hub.
c.ConfigurableHTTPProxy.pop("auth_token", None)
c.JupyterHub.pop("proxy_auth_token", None)
c.JupyterHub.cookie_secret_file = "/tmp/cookie-secret"
