"""The hardware file, the Kubernetes objects, and the init container's work."""

import base64
import os
import stat
import subprocess
import sys

import pytest

from gpu_conformance.bundled import MANIFESTS
from gpu_conformance.errors import UsageError
from gpu_conformance.simulator.deploy import NAMESPACE, hardware, objects


@pytest.fixture
def driver(tmp_path):
    folder = tmp_path / "built"
    folder.mkdir()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1", "nvidia-smi"):
        (folder / name).write_bytes(b"\xff" + name.encode())
    return folder


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count = 4", "count = 0", "count: Input should be greater than or equal to 1"),
        ("count = 4", "cuont = 4", "count: Field required; cuont: Extra inputs"),
        ("count = 4", "count = ", "not valid TOML"),
        ('"7.5"', "7.5", "compute_capability: Input should be a valid string"),
        ("Tesla T4", "T4\\n", "model: String should match"),
        ("580.65.06", "latest", "driver_version: String should match"),
    ],
)
def test_bad_hardware_is_one_line(tmp_path, old, new, message):
    path = tmp_path / "hardware.toml"
    path.write_text((MANIFESTS / "simulated-gpu" / "hardware.toml").read_text().replace(old, new))
    with pytest.raises(UsageError, match=message) as caught:
        hardware(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)


def test_missing_hardware_file(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        hardware(tmp_path / "absent.toml")


def test_objects_are_complete_and_in_order(driver):
    namespace, *rest = objects(driver, "example/python:1")
    assert (namespace["kind"], namespace["metadata"]["name"]) == ("Namespace", NAMESPACE)
    assert {each["metadata"]["namespace"] for each in rest} == {NAMESPACE}
    pod = rest[-1]["spec"]["template"]["spec"]
    assert {c["image"] for c in pod["initContainers"] + pod["containers"]} == {"example/python:1"}
    mounted = {volume["configMap"]["name"] for volume in pod["volumes"] if "configMap" in volume}
    assert mounted == {each["metadata"]["name"] for each in rest[:-1]}


def test_pods_roll_only_when_the_driver_or_the_hardware_changes(driver):
    def template(gpus=None):
        return objects(driver, "image", gpus)[-1]["spec"]["template"]

    before = template()
    assert template() == before
    assert template(hardware().model_copy(update={"count": 2})) != before
    (driver / "nvidia-smi").write_bytes(b"new")
    assert template() != before


def run_init_container(driver, root):
    """Run the manifest's own command, with its volumes under `root` and no installed package."""
    *others, daemon_set = objects(driver, "image")
    maps = {each["metadata"]["name"]: each for each in others}
    [init] = daemon_set["spec"]["template"]["spec"]["initContainers"]
    for mount in init["volumeMounts"]:
        folder = root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        content = maps.get(mount["name"], {})
        for name, text in content.get("data", {}).items():
            (folder / name).write_text(text)
        for name, encoded in content.get("binaryData", {}).items():
            (folder / name).write_bytes(base64.b64decode(encoded))
    args = [arg.replace("=/", f"={root}/").replace("$(NODE_NAME)", "n1") for arg in init["args"]]
    command = [sys.executable, "-S", *init["command"][1:], *args]
    subprocess.run(command, cwd=root / init["workingDir"].lstrip("/"), umask=0o077, check=True)
    return root / "home/kubernetes/bin/nvidia"


def test_init_container_installs_a_driver_that_any_user_can_run(driver, tmp_path):
    nvidia = run_init_container(driver, tmp_path)
    modes = {os.path.relpath(p, nvidia): stat.S_IMODE(p.stat().st_mode) for p in nvidia.rglob("*")}
    assert modes == {
        "bin": 0o755,
        "bin/nvidia-smi": 0o755,
        "lib64": 0o755,
        "lib64/libcuda.so.1": 0o755,
        "lib64/libnvidia-ml.so.1": 0o755,
        "lib64/simulated-gpu.conf": 0o644,
    }
    assert "node=n1" in (nvidia / "lib64/simulated-gpu.conf").read_text().splitlines()


def test_reinstalling_leaves_a_library_in_use_intact(driver, tmp_path):
    library = run_init_container(driver, tmp_path) / "lib64/libcuda.so.1"
    with library.open("rb") as in_use:
        (driver / "libcuda.so.1").write_bytes(b"new")
        run_init_container(driver, tmp_path)
        assert (in_use.read(), library.read_bytes()) == (b"\xfflibcuda.so.1", b"new")
