"""The chart cache, with the real Helm and a repository on loopback. Needs no cluster."""

import json

import pytest

from gpu_conformance import progress, settings
from gpu_conformance.cache import Cache
from gpu_conformance.errors import UsageError
from gpu_conformance.hubs import charts, choice
from gpu_conformance.hubs.helm import Helm
from gpu_conformance.tools.programs import HELM

pytestmark = pytest.mark.e2e


@pytest.fixture
def helm_bin():
    return str(HELM.get(Cache.locate()))


@pytest.fixture
def repository(serve, tmp_path, monkeypatch, helm_bin):
    """The files that it serves: at first, a chart with z2jh's name and a strict schema."""
    (chart := tmp_path / "jupyterhub").mkdir()
    about = {"apiVersion": "v2", "name": "jupyterhub", "version": "4.4.0"}
    sections = {"hub": {}, "proxy": {}, "singleuser": {}}
    schema = {"additionalProperties": False, "properties": {**sections, "fullnameOverride": {}}}
    for name, content in {"Chart.yaml": about, "values.yaml": sections}.items():
        (chart / name).write_text(json.dumps(content))
    (chart / "values.schema.json").write_text(json.dumps(schema))
    Helm(Cache(tmp_path), helm_bin).run("package", chart, "--destination", tmp_path)
    index = {"apiVersion": "v1", "entries": {"jupyterhub": [{**about, "urls": ["chart.tgz"]}]}}
    files = {
        "/index.yaml": json.dumps(index).encode(),
        "/chart.tgz": (tmp_path / "jupyterhub-4.4.0.tgz").read_bytes(),
    }
    url = serve(lambda path: (200, files[path]) if path in files else (404, b""))
    monkeypatch.setenv(charts.REPOSITORY_VARIABLE, url)
    return files


def test_a_chart_is_downloaded_once(repository, tmp_path, helm_bin):
    cache, chosen = Cache(tmp_path), settings.load({"helm_bin": helm_bin})
    assert "plain example" in choice.example_hub(cache, chosen, may_download=False).description
    assert "z2jh 4.4.0" in choice.example_hub(cache, chosen, may_download=True).description
    repository.clear()
    assert choice.example_hub(cache, chosen, may_download=False).description.startswith("z2jh")


def test_without_the_chart_the_example_falls_back_and_values_do_not(repository, tmp_path, helm_bin):
    repository.clear()
    cache, flags = Cache(tmp_path), {"helm_bin": helm_bin}
    with progress.heard_by((said := []).append):
        example = choice.example_hub(cache, settings.load(flags), may_download=True)
    assert example.description.startswith("the bundled plain example")
    assert "404" in said[-1]
    with pytest.raises(UsageError, match=r"cannot be downloaded .* name it with --chart$"):
        choice.named_hub(cache, settings.load({**flags, "values": [str(choice.Z2JH_EXAMPLE)]}))
    assert list((tmp_path / "charts").iterdir()) == []


@pytest.mark.usefixtures("repository")
def test_what_helm_refuses_is_one_line(tmp_path, helm_bin):
    (values := tmp_path / "prod.yaml").write_text("singelUser: {}")
    (wrapped := tmp_path / "wrapped.yaml").write_text("jupyterhub: {hub: {}}")
    for flags, message in [
        ({"values": [str(wrapped)]}, r"^z2jh 4.4.0 rejects .* that wraps it$"),
        ({"values": [str(values)]}, r"^z2jh 4.4.0 rejects prod.yaml: .*'singelUser' not allowed$"),
        ({"chart": str(values)}, r"^\S+ is not a Helm chart: .*$"),
        ({"chart_version": "9.9.9"}, r"^z2jh 9.9.9 is not at .* not found.*$"),
    ]:
        with pytest.raises(UsageError, match=message):
            choice.named_hub(Cache(tmp_path), settings.load({"helm_bin": helm_bin, **flags}))
