"""On a real cluster, refuse the requests with which a team's Python could touch production.

The hub's role confines it as well. But Python may bring credentials of its own, and that role
allows a public Service, and pods and claims that have not been adapted.
"""

import importlib
import re
from urllib.parse import urlsplit

from .excuses import Refused

_IN_A_NAMESPACE = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/namespaces/([^/]+)/([a-z]+)(/[^/]+)?/?$")
_KINDS = ("pods", "persistentvolumeclaims", "services", "secrets", "configmaps")


def install(c, run):
    if not run["real"]:
        return
    for library in ("kubernetes_asyncio", "kubernetes"):
        try:
            client = importlib.import_module(f"{library}.client.rest").RESTClientObject
        except ImportError:
            continue
        client.request = _checked(client.request, run)


def _checked(request, run):
    def checked(self, method, url, *arguments, **options):
        if method.upper() not in ("GET", "HEAD", "OPTIONS"):
            check(method.upper(), urlsplit(url).path, options.get("body"), run)
        return request(self, method, url, *arguments, **options)

    return checked


def check(method, path, body, run):
    found = _IN_A_NAMESPACE.search(path)
    if not found or found[1] != run["namespace"] or found[2] not in _KINDS:
        raise Refused(f"a test hub may not {method} {path}")
    if method == "DELETE":
        return
    body = body if isinstance(body, dict) else {}
    metadata, spec = body.get("metadata") or {}, body.get("spec") or {}
    if found[2] == "services":
        is_public = (spec.get("type") or "ClusterIP") != "ClusterIP" or spec.get("externalIPs")
        if is_public or any("external-dns" in key for key in metadata.get("annotations") or ()):
            raise Refused("a test hub may not publish a Service")
    is_adapted = run["labels"].items() <= (metadata.get("labels") or {}).items()
    if method == "POST" and found[2] in ("pods", "persistentvolumeclaims") and not is_adapted:
        raise Refused(f"a test hub may create {found[2]} only as KubeSpawner does")
