"""Pick the hub config that the settings name, or a bundled example if they name none."""

from gpu_conformance import bundled, progress
from gpu_conformance.cache import Cache
from gpu_conformance.hubs import charts
from gpu_conformance.hubs.base import HubConfig
from gpu_conformance.hubs.helm import Helm
from gpu_conformance.hubs.plain import PlainHub
from gpu_conformance.hubs.z2jh import Z2jhHub
from gpu_conformance.settings import DEFAULT_CHART_VERSION, Settings

Z2JH_EXAMPLE = bundled.MANIFESTS / "examples" / "z2jh-values.yaml"
PLAIN_EXAMPLE = bundled.MANIFESTS / "examples" / "jupyterhub_config.py"


def named_hub(cache: Cache, settings: Settings) -> HubConfig | None:
    """The hub that the settings name, checked. It is that one or an error, never a fallback."""
    if settings.hub_config:
        return PlainHub(settings.hub_config, f"a plain hub with {settings.hub_config.name}")
    if settings.values or settings.chart or settings.chart_version:
        return _z2jh(cache, settings)
    return None


def example_hub(cache: Cache, settings: Settings, may_download: bool) -> HubConfig:
    chart = charts.location(cache, DEFAULT_CHART_VERSION)
    reason = f"it is not at {chart}, and --chart-version {DEFAULT_CHART_VERSION} would download it"
    if may_download or chart.exists():
        try:
            return _z2jh(cache, settings)
        except charts.ChartUnavailable as error:
            reason = str(error)
    progress.say(f"No z2jh chart: {reason}")
    return PlainHub(PLAIN_EXAMPLE, "the bundled plain example (no z2jh chart could be had)")


def _z2jh(cache: Cache, settings: Settings) -> HubConfig:
    helm = Helm(cache, settings.helm_bin)
    version = settings.chart_version or DEFAULT_CHART_VERSION
    chart = settings.chart or charts.get(cache, helm, version)
    label = " + ".join(path.name for path in settings.values) or "the bundled example"
    return Z2jhHub(helm, chart, settings.values or [Z2JH_EXAMPLE], label)
