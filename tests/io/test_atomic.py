import errno
import subprocess
import sys
from pathlib import Path

import pytest

from committee.io.atomic import replacing


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"earlier")
    return tmp_path / "file"


@pytest.mark.parametrize("trouble", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Disk full")])
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(path, trouble):
    def write():
        with replacing(path) as file:
            file.write(b"half")
            raise trouble

    with pytest.raises(type(trouble)):
        write()
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"earlier"]


def test_a_process_that_dies_while_writing_leaves_the_earlier_file(path):
    program = """if True:
        import os, pathlib, sys
        from committee.io.atomic import replacing
        with replacing(pathlib.Path(sys.argv[1])) as file:
            file.write(b"half"), file.flush(), os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 9
    assert path.read_bytes() == b"earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and symbolic links")
def test_links_and_permissions_are_kept(path):
    path.chmod(0o600)
    path.with_name("link").symlink_to(path)
    with replacing(path.with_name("link")) as file:
        file.write(b"later")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"later", 0o600)


def fail_to_rename(monkeypatch, code):
    def replace(source, target):
        raise OSError(code, "Cannot rename", str(source))

    monkeypatch.setattr(Path, "replace", replace)


def test_a_mount_point_is_overwritten_once_the_content_is_complete(path, monkeypatch):
    fail_to_rename(monkeypatch, errno.EBUSY)
    with replacing(path) as file:
        file.write(b"new")
        assert path.read_bytes() == b"earlier"
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"new"]


def test_any_other_failure_to_rename_leaves_the_earlier_file(path, monkeypatch):
    fail_to_rename(monkeypatch, errno.EACCES)
    with pytest.raises(PermissionError), replacing(path) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"earlier"]
