import pytest

from gpu_conformance import images
from gpu_conformance.errors import UsageError
from gpu_conformance.values.adaptations import adapt
from gpu_conformance.values.layers import merge, read_values


def test_maps_merge_lists_replace_and_null_deletes():
    below = {"a": {"keep": 1, "drop": 2, "list": [1, 2]}, "b": 1}
    above = {"a": {"drop": None, "list": [3]}, "b": {"now": "a map"}}
    assert merge(below, above) == {"a": {"keep": 1, "list": [3]}, "b": {"now": "a map"}}
    assert below["a"]["drop"] == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_are_read_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "values.yaml"
    path.write_text("---\r\nname: café\r\n---\r\n# only a comment\r\n", encoding=encoding)
    assert read_values(path) == [{"name": "café"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a: 1\n b: 2\n", "values.yaml:2: broken YAML: mapping values are not allowed"),
        (b"a:\n\tb: 2\n", "values.yaml:2: broken YAML: found character '\\t'"),
        (b"a: [1,\nb: 2\n", "flow sequence that starts on line 1"),
        (b"a: *nowhere\n", "values.yaml:1: broken YAML: found undefined alias"),
        (b"a: 1\nb: caf\xe9\n", "values.yaml:2: not UTF-8"),
        (b"a: \x00\n", "broken YAML: unacceptable character"),
        (b"a: " + b"[" * 600, "broken YAML"),
        (b"a: &self {b: *self}\n", "contains itself"),
        (b"a: !!bool maybe\n", "broken YAML"),
        (b"- a\n", "must be a map of settings, but this is a list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_gets_one_line(tmp_path, content, message):
    (path := tmp_path / "values.yaml").write_bytes(content)
    with pytest.raises(UsageError) as raised:
        read_values(path)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "nowhere" not in str(raised.value)


def test_an_alias_bomb_is_refused(tmp_path):
    lines = [f"k{n}: &k{n} {{a: *k{n - 1}, b: *k{n - 1}}}" for n in range(1, 60)]
    (path := tmp_path / "values.yaml").write_text("\n".join(["k0: &k0 {a: 1}", *lines]))
    with pytest.raises(UsageError, match="aliases"):
        read_values(path)


def test_what_helm_accepts_is_not_called_broken(tmp_path):
    (path := tmp_path / "values.yaml").write_text("day: 2026-02-30\nsign: =\ntagged: !vault abc\n")
    assert read_values(path) == [{"day": "2026-02-30", "sign": "=", "tagged": "abc"}]


def test_of_two_equal_keys_the_last_wins_as_in_helm(tmp_path):
    (path := tmp_path / "values.yaml").write_text(
        "a: &a {x: 1}\nb: {x: 1}\nb: {<<: *a, y: 1, y: 2}"
    )
    assert read_values(path) == [{"a": {"x": 1}, "b": {"x": 1, "y": 2}}]


SAFE = {
    "fullnameOverride": "",
    "hub": {"db": {"type": "sqlite-memory"}, "service": {"type": "ClusterIP", "annotations": {}}},
    "proxy": {"service": {"type": "ClusterIP"}},
}


def test_values_that_need_no_change_get_none():
    assert adapt(SAFE, None) == ({}, [])


def test_a_null_full_name_is_reset_since_it_renames_the_services():
    assert adapt(merge(SAFE, {"fullnameOverride": None}), None)[0] == {"fullnameOverride": ""}


def test_each_change_is_reported_without_the_old_value():
    values = merge(SAFE, {"hub": {"db": {"url": "mysql://secret"}}, "ingress": {"enabled": True}})
    overlay, adaptations = adapt(values, None)
    assert overlay == {"hub": {"db": {"url": None}}, "ingress": {"enabled": False}}
    assert list(map(str, adaptations)) == ["hub.db.url: unset", "ingress.enabled: off"]


def test_the_charts_images_are_replaced_only_where_there_is_no_registry():
    values = merge(SAFE, {"hub": {"image": {"name": "team/hub", "tag": "1"}}})
    assert adapt(values, None) == ({}, [])
    overlay, adaptations = adapt(values, images.BUILT_HUB)
    assert "{name}:{tag}".format(**overlay["hub"]["image"]) == images.BUILT_HUB.hub
    assert "singleuser" not in overlay
    assert "hub.image.name" in [adaptation.setting for adaptation in adaptations]
