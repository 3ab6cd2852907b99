"""What every contestant runs: three notebooks on each of four GPU profiles."""

import json
import re

import nbformat

from tests.e2e.driver import GPU_NODE, ONE_GPU, profile

PROFILES = [f"gpu-{letter}" for letter in "abcd"]
BROKEN = "gpu-nowhere"
_CELLS = {
    "smi": [
        "import subprocess",
        "listed = subprocess.run(['nvidia-smi', '-L'], capture_output=True, text=True, check=True)",
        "found = listed.stdout.count('UUID')",
    ],
    "cuda": [
        "import ctypes\ncuda, count = ctypes.CDLL('libcuda.so.1'), ctypes.c_int()",
        "assert cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == 0",
        "found = count.value",
    ],
    "tensorflow": [
        "import tensorflow as tf\ngpus = tf.config.list_physical_devices('GPU')",
        # The GPU is simulated, and cannot compute.
        "tf.config.set_visible_devices([], 'GPU')\nones = tf.ones((256, 256))",
        "found = len(gpus) * int(tf.matmul(ones, ones)[0, 0]) // 256",
    ],
}
# Its output needs every cell before it to have worked, and is not in its source.
_LAST = "import os\n':'.join(['done', os.environ['PROFILE'], {name!r}, str(found)])"
_DONE = re.compile(r"done:[\w-]+:\w+:\d+")


def healthy_hub():
    profiles = [
        profile(slug, **ONE_GPU, node_selector=GPU_NODE, environment={"PROFILE": slug})
        for slug in PROFILES
    ]
    # With a limit, the suite would start two at a time, and the floor all four.
    return {"hub": {"consecutiveFailureLimit": 0}, "singleuser": {"profileList": profiles}}


def broken_hub():
    nowhere = dict.fromkeys(GPU_NODE, "nvidia-tesla-p4")
    return {"singleuser": {"profileList": [profile(BROKEN, **ONE_GPU, node_selector=nowhere)]}}


def write(folder):
    """The notebooks, and the settings that name them."""
    paths = [folder / f"{name}.ipynb" for name in _CELLS]
    for path, (name, sources) in zip(paths, _CELLS.items(), strict=True):
        cells = map(nbformat.v4.new_code_cell, [*sources, _LAST.format(name=name)])
        nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), path)
    tables = (f"[[notebooks]]\npath = {json.dumps(path.name)}\n" for path in paths)
    (folder / "gpu-conformance.toml").write_text("".join(tables))
    return paths


def undone(outputs):
    """What the text of all of a contestant's outputs does not show to have run on one GPU."""
    wanted = {f"done:{slug}:{name}:1" for slug in PROFILES for name in _CELLS}
    return sorted(wanted - set(_DONE.findall(outputs)))
