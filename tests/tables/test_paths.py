from pathlib import PureWindowsPath

import pytest

from fitwell.errors import InvalidRequest
from fitwell.tables.datasets import paths
from fitwell.tables.datasets.paths import find_files

NAMES = ["a/part-2.parquet", "a/part-10.parquet", "a/year=2025/000_0", "b[1].parquet"]


@pytest.fixture
def root(tmp_path):
    others = ["a/_SUCCESS", "a/.part-2.parquet.crc", "a/_temporary/part-3.parquet"]
    for name in [*NAMES, *others, "../outside/secret.parquet", "../root2/secret.parquet"]:
        path = tmp_path / "root" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"PAR1")
    (tmp_path / "root/a/README.md").write_text("About")
    return tmp_path / "root"


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("a", NAMES[:3]),
        ("./a/", NAMES[:3]),
        ("a/*", NAMES[:3]),
        (".", NAMES),
        ("a/part-*.parquet", NAMES[:2]),
        ("**/part-?.parquet", NAMES[:1]),
        ("a/../a/part-2.parquet", NAMES[:1]),
        ("b[1].parquet", NAMES[3:]),
        ("{root}/a", NAMES[:3]),
    ],
)
def test_a_path_names_its_parquet_files_in_natural_order(root, path, names):
    assert list(find_files(path.format(root=root), root).values()) == names


def test_a_glob_is_split_at_the_separators_of_windows_too(root, monkeypatch):
    monkeypatch.setattr(paths, "PurePath", PureWindowsPath)
    assert list(find_files(r"a\part-*.parquet", root).values()) == NAMES[:2]


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../outside",
        "../root2/secret.parquet",
        "a/../../outside/*",
        "*/../../outside",
        "{root}/../outside",
        "{root}2",
        "file://{root}/a",
        "s3://bucket/a",
        "a\0",
        "a/" + "n" * 300,
        "\ud800",
        "missing",
        "a/*.csv",
        "folder-link",
        "folder-link/secret.parquet",
        "folder-link/missing",
        "folder-*/*.parquet",
        "file-link.parquet",
        "*.parquet",
        "**/secret.parquet",
        ".",
        "loop",
    ],
)
def test_a_path_cannot_leave_the_root(root, path):
    (root / "folder-link").symlink_to(root.parent / "outside")
    (root / "file-link.parquet").symlink_to(root.parent / "outside/secret.parquet")
    (root / "loop").symlink_to("loop")
    with pytest.raises(InvalidRequest) as caught:
        find_files(path.format(root=root), root)
    assert caught.value.pointer == "/path"
    assert str(root.parent) not in caught.value.detail


def test_links_inside_the_root_are_followed_and_count_once(root, tmp_path):
    (root / "latest").symlink_to("a")
    (root / "a/again").symlink_to(".")
    (tmp_path / "mount").symlink_to(root)
    assert len(find_files("latest", tmp_path / "mount")) == 3
    assert len(find_files("**", root)) == 4


def test_without_a_root_every_path_is_refused():
    with pytest.raises(InvalidRequest, match="FITWELL_DATA_ROOT"):
        find_files("a", None)


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-ab.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
        ("_spark_metadata/0", "Spark"),
        ("delta_0000001_0000001_0000/bucket_00000", "Hive"),
    ],
)
def test_a_table_format_whose_log_says_which_files_are_live_is_refused(root, marker, name):
    (root / "a" / marker).parent.mkdir()
    (root / "a" / marker).touch()
    for path in ("a", ".", "a/*.parquet", "a/year=2025", "**/part-?.parquet"):
        with pytest.raises(InvalidRequest, match=f"`a` is .*{name}"):
            find_files(path, root)
    assert len(find_files("a/part-2.parquet", root)) == len(find_files("b*", root)) == 1
