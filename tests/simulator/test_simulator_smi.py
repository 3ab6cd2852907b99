"""nvidia-smi's reports and failures."""

import ctypes.util
from xml.etree import ElementTree

import pytest


@pytest.mark.parametrize(
    ("changes", "banner", "name"),
    [
        ({}, "Driver Version: 580.65.06      CUDA Version: 13.0", "Tesla T4 (simulated)"),
        (
            {"model": "NVIDIA A100-SXM4-80GB", "driver_version": "610.57.04"},
            "KMD Version: 610.57.04     CUDA UMD Version: 13.0",
            "NVIDIA A100-... (simulated)",
        ),
    ],
)
def test_table(container, changes, banner, name):
    done = container(1, 3, **changes).smi()
    assert done.returncode == 0
    assert banner in done.stdout
    assert f"|   1  {name}" in done.stdout
    assert done.stdout.count("0MiB /  15360MiB") == 2
    assert {len(line) for line in done.stdout.splitlines()[1:] if line} == {91}


def test_list_and_xml_agree_and_ignore_cuda_visible_devices(container):
    pod = container(1, 3)
    log = ElementTree.fromstring(pod.smi("-q", "-x").stdout)
    top = [log.findtext(tag) for tag in ("driver_version", "cuda_version", "attached_gpus")]
    assert top == ["580.65.06", "13.0", "2"]
    gpus = log.findall("gpu")
    assert [gpu.findtext("minor_number") for gpu in gpus] == ["1", "3"]
    assert gpus[0].findtext("product_name") == "Tesla T4 (simulated)"
    assert gpus[0].findtext("fb_memory_usage/total") == "15360 MiB"
    assert pod.smi("-L", CUDA_VISIBLE_DEVICES="").stdout.splitlines() == [
        f"GPU {index}: Tesla T4 (simulated) (UUID: {gpu.findtext('uuid')})"
        for index, gpu in enumerate(gpus)
    ]


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (
            "csv",
            "index, name, memory.total [MiB], compute_cap, power.draw [W]\n"
            "0, Tesla T4 (simulated), 15360 MiB, 7.5, [N/A]\n",
        ),
        ("csv,noheader,nounits", "0, Tesla T4 (simulated), 15360, 7.5, [N/A]\n"),
    ],
)
def test_query(container, form, expected):
    fields = "--query-gpu=index,gpu_name,memory.total,compute_cap,power.draw"
    done = container(2).smi(fields, f"--format={form}")
    assert (done.returncode, done.stdout) == (0, expected)


def test_id_selects_gpus(container):
    query = ("--query-gpu=index,count", "--format=csv,noheader")
    assert container(0, 1, 2).smi("-i", "0,0000:00:06.0", *query).stdout == "0, 3\n2, 3\n"


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        ("--bogus", 2, "Option --bogus is not recognized"),
        ("-L -q -x", 2, "Invalid combination of input arguments"),
        ("-i", 2, "Missing value for -i"),
        ("--query-gpu=name", 2, '"--format=" switch is missing'),
        ("--query-gpu=name --format=json", 2, "Format modifier is not recognized"),
        ("--query-gpu=name,cuda --format=csv", 2, 'Field "cuda" is not a valid field to query.'),
        ("--id=1", 6, "No devices were found"),
    ],
)
def test_bad_arguments(container, args, status, message):
    done = container(0).smi(*args.split())
    assert done.returncode == status
    assert message in done.stdout.splitlines()[0]


def test_no_device(container):
    done = container().smi()
    assert (done.returncode, done.stdout) == (6, "No devices were found\n")


def test_library_off_the_search_path(container):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has NVIDIA's own library on its search path")
    done = container(0).smi(LD_LIBRARY_PATH="")
    assert done.returncode == 12
    assert "couldn't find libnvidia-ml.so library" in done.stdout


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda p: p.write_text("count=1")])
def test_without_hardware_data_the_driver_is_not_loaded(container, damage):
    pod = container(0)
    damage(pod.nvidia / "lib64" / "simulated-gpu.conf")
    done = pod.smi()
    assert done.returncode == 9
    assert "couldn't communicate with the NVIDIA driver" in done.stdout
