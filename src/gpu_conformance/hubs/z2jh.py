"""A zero-to-jupyterhub hub, installed with Helm from a team's values."""

import json
from collections.abc import Sequence
from pathlib import Path

from gpu_conformance import files, process
from gpu_conformance.clusters.base import Cluster
from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.evidence.kube import Json
from gpu_conformance.evidence.variant import Adaptation
from gpu_conformance.hubs.helm import Helm, complaint
from gpu_conformance.tools.programs import KUBECTL
from gpu_conformance.values import adaptations, layers

# The hub runs extraConfig in the order of its keys, and no printable key sorts after this one.
_LAST_KEY = "~~~gpu-conformance"
_WRAPPER_KEYS = {"jupyterhub", "basehub", "apiVersion"}


class Z2jhHub:
    def __init__(self, helm: Helm, chart: Path, values: Sequence[Path], label: str) -> None:
        """Raises UsageError unless the chart accepts the values."""
        self._helm, self._chart, self._files = helm, chart, values
        about, defaults = self._show("chart"), self._show("values")
        if not {"hub", "proxy", "singleuser"} <= defaults.keys():
            raise UsageError(f"{chart} is the chart {about.get('name')}, not z2jh")
        self.description = f"z2jh {about.get('version')} (Helm {helm.version}) with {label}"
        team = [layer for path in values for layer in layers.read_values(path)]
        self._values = layers.merge(defaults, *team)
        base = str(layers.lookup(self._values, "hub.baseUrl") or "").strip("/")
        self.base_url = f"/{base}/" if base else "/"
        try:
            overlay, _ = adaptations.adapt(self._values, None)
            self._run("template", "check", overlay, "--kube-version", KUBECTL.version)
        except process.CommandFailed as error:
            cause = complaint(error)
            if self._values.keys() & _WRAPPER_KEYS:
                cause += "; give z2jh's own values, not those of a chart or object that wraps it"
            raise UsageError(f"z2jh {about.get('version')} rejects {label}: {cause}") from None

    def install(self, cluster: Cluster, namespace: str, harness: str) -> list[Adaptation]:
        own_images = None if cluster.can_pull else cluster.hub_images
        overlay, changes = adaptations.adapt(self._values, own_images)
        overlay.setdefault("hub", {})["extraConfig"] = {_LAST_KEY: harness}
        # The release is named after the namespace, since cluster-wide objects take its name.
        try:
            self._run("install", namespace, overlay, "--namespace", namespace, cluster=cluster)
        except process.CommandFailed as error:
            raise ConformanceError(f"Helm cannot install the hub: {complaint(error)}") from None
        return changes

    def uninstall(self, cluster: Cluster, namespace: str) -> None:
        options = ["--namespace", namespace, "--no-hooks", "--ignore-not-found"]
        self._helm.run("uninstall", namespace, *options, env=cluster.kube.environment)

    def _show(self, what: str) -> Json:
        try:
            text = self._helm.run("show", what, self._chart)
        except process.CommandFailed as error:
            raise UsageError(f"{self._chart} is not a Helm chart: {complaint(error)}") from None
        return layers.merge(*files.parse_yaml(text, self._chart))

    def _run(
        self, verb: str, release: str, overlay: Json, *options: str, cluster: Cluster | None = None
    ) -> None:
        # Helm reads this flag as CSV, so a path with a comma needs quotes. The overlay holds the
        # token, so it goes through standard input.
        named = ['--values="{}"'.format(str(path).replace('"', '""')) for path in self._files]
        self._helm.run(
            *(verb, release, str(self._chart), *named, "--values=-", *options),
            stdin=json.dumps(overlay),
            env=cluster.kube.environment if cluster else None,
        )
