import pytest

from pisub_copilot.access import _PROTECTED
from pisub_copilot.make_folder import make_folder


@pytest.mark.parametrize(
    "file", ["../out/new/x", "link/new/x", "dangling/x", "a/.GIT/hooks/x", "a/.github/hooks/x", ".mcp.json/x", "."]
)
def test_no_folder_is_made_where_a_child_may_not_write(tmp_path, file):
    (root := tmp_path / "root").mkdir()
    (root / "link").symlink_to(tmp_path)
    (root / "dangling").symlink_to(tmp_path / "missing")
    make_folder(root, file, list(_PROTECTED))
    make_folder(root, ".github/workflows/ci.yml", list(_PROTECTED))
    assert [path.name for path in tmp_path.iterdir()] == ["root"]
    assert sorted(path.name for path in root.iterdir()) == [".github", "dangling", "link"]
