import pytest

from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.values.variants import expand, select


def gpus(count, name="nvidia.com/gpu"):
    return {"extra_resource_limits": {name: count}}


def profile(name, override=None, **options):
    def option(choices):
        return {"choices": {k: {"kubespawner_override": v} for k, v in choices.items()}}

    return {
        "display_name": name,
        "kubespawner_override": override or {},
        "profile_options": {key: option(choices) for key, choices in options.items()},
    }


SIZED = profile(
    "GPU: T4 (1x)",
    {**gpus("1"), "node_selector": {"pool": "gpu", "zone": None}},
    size={"small": {}, "large": gpus(2)},
    image={"tf": {"image": "tf"}, "torch": {"image": "torch"}},
)


def test_overrides_apply_over_the_base_in_order():
    variants = expand({"image": "base", "node_selector": {"zone": "a", "os": "linux"}}, [SIZED])
    assert [(v.id, v.gpu_count, v.traits["image"]) for v in variants] == [
        ("gpu-t4-1x,size=small,image=tf", 1, "tf"),
        ("gpu-t4-1x,size=small,image=torch", 1, "torch"),
        ("gpu-t4-1x,size=large,image=tf", 2, "tf"),
        ("gpu-t4-1x,size=large,image=torch", 2, "torch"),
    ]
    assert variants[0].traits["node_selector"] == {"os": "linux", "pool": "gpu"}
    assert variants[0].user_options == {"profile": "gpu-t4-1x", "size": "small", "image": "tf"}


@pytest.mark.parametrize(("base", "is_gpu"), [(gpus(1), True), ({}, False)])
def test_a_hub_without_profiles_has_one_variant(base, is_gpu):
    [variant] = expand(base, [])
    assert (variant.id, variant.user_options, variant.is_gpu) == ("default", {}, is_gpu)


@pytest.mark.parametrize(
    ("base", "given", "expected"),
    [
        ({}, profile("Deep learning", gpus(1)), [True]),
        ({}, profile("Slice", gpus(1, "nvidia.com/mig-1g.5gb")), [True]),
        ({}, profile("Half", gpus(0.5)), [True]),
        ({}, profile("Training", {"extra_resource_guarantees": {"nvidia.com/gpu": 1}}), [True]),
        ({}, profile("GPU server"), [True]),
        ({}, profile("Tesla T4"), [True]),
        ({}, profile("GPU server", gpus("0")), [True]),
        ({}, profile("Small: 2 CPUs"), [False]),
        ({}, profile("Standard (no GPU)"), [False]),
        ({}, profile("non-GPU work"), [False]),
        ({}, profile("4 CPUs, 0 GPUs"), [False]),
        (gpus(1), profile("Small: 2 CPUs"), [True]),
        (gpus(1), profile("CPU only"), [False]),
        (gpus(1), profile("Small", gpus("0")), [False]),
        (gpus(1), profile("Small", gpus(None)), [False]),
        ({}, profile("CPU or GPU", kind={"plain": {}, "fast": gpus(1)}), [False, True]),
        ({}, profile("GPU server", size={"small": gpus(1), "large": {}}), [True, True]),
        ({}, profile("GPU server", count={"none": {}, "one": gpus(1)}), [False, True]),
        ({}, profile("GPU server", count={"idle": gpus(0), "one": gpus(1)}), [False, True]),
        ({}, profile("TensorFlow 2.0 GPU"), [True]),
        ({}, profile("GPU (free)"), [True]),
        ({}, profile("GPU-free"), [False]),
        (gpus(1), profile("Data engineering (CPU)"), [False]),
        (gpus(1), profile("High CPU"), [True]),
        (gpus(1), profile("CPU: 4"), [True]),
        ({}, profile("Server", kind={"t4": {}, "l4": gpus(1)}), [True, True]),
        ({}, profile("Server", image={"torch-gpu": {"image": "torch"}}), [False]),
    ],
)
def test_which_variants_promise_a_gpu(base, given, expected):
    assert [variant.is_gpu for variant in expand(base, [given])] == expected


def test_selecting_keeps_the_hubs_order_and_names_each_variant_once():
    variants = expand({}, [profile("cpu"), SIZED])
    chosen = select(variants, ["gpu-t4-1x,size=large", "cpu", "gpu-t4-1x,size=large,image=tf"])
    assert chosen == [variants[0], variants[3], variants[4]]
    assert select(variants, []) == variants


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gpu", "no such profile; it has cpu, gpu-t4-1x"),
        ("gpu-t4-1x,colour=red", "no option colour; it has size, image"),
        ("gpu-t4-1x,size=huge", "no choice huge; it has small, large"),
        ("gpu-t4-1x,size", "write it as SLUG"),
    ],
)
def test_a_wrong_selection_lists_the_right_ones(text, message):
    with pytest.raises(UsageError, match=message):
        select(expand({}, [profile("cpu"), SIZED]), [text])


def test_too_many_variants_are_refused_before_they_are_made():
    options = {f"option{n}": dict.fromkeys("abcdefghij", None) for n in range(12)}
    with pytest.raises(ConformanceError, match="has 1000000000000 variants"):
        expand({}, [profile("big", **options)])
