"""`write` treats a path as `open(path, "w")` does."""

import errno
import os
import stat
from pathlib import Path

import pytest

from tf_plugin import trees

TREE, TEXT, OLD = trees.Tree([-1], ["A"], ["a"]), "(A a)\n", "what was there before\n"
UNWRITABLE = [TREE, trees.Tree([-1], ["a b"])]


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.mrg").write_text(OLD)
    return path


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_link_is_written_through_whole_or_not_at_all(link, old):
    link(old, path := old.with_name("link.mrg"))
    with pytest.raises(ValueError, match="cannot hold tree 1"):
        trees.write(UNWRITABLE, path)
    assert old.read_text() == OLD
    trees.write(TREE, path)
    assert old.read_text() == TEXT
    assert path.samefile(old)
    assert sorted(old.parent.iterdir()) == [path, old]


def test_a_dangling_link_gets_its_file_and_a_loop_is_refused(tmp_path):
    (tmp_path / "a.mrg").symlink_to("b")
    trees.write(TREE, tmp_path / "a.mrg")
    assert (tmp_path / "b").read_text() == TEXT
    (tmp_path / "loop.mrg").symlink_to("loop.mrg")
    with pytest.raises(OSError, match="levels of symbolic links"):
        trees.write(TREE, tmp_path / "loop.mrg")


def test_a_fifo_is_fed(tmp_path):
    os.mkfifo(path := tmp_path / "a.mrg")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        trees.write(TREE, path)
        assert reader.read() == TEXT
    assert path.is_fifo()


def test_a_descriptor_keeps_its_file(old):
    with old.open() as redirected:
        trees.write(TREE, f"/dev/fd/{redirected.fileno()}", "ptb")
        assert redirected.read() == TEXT


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_the_mode_stays_and_the_content_is_never_more_public(mode, old):
    def watched():
        yield TREE
        modes.extend(stat.S_IMODE(path.stat().st_mode) for path in old.parent.iterdir())

    modes = []
    old.chmod(mode)
    os.utime(old, (0, 0))
    with old.open() as earlier_reader:
        trees.write(watched(), old)
        assert earlier_reader.read() == OLD
    assert sorted(modes) == [0o600, mode]
    assert (stat.S_IMODE(old.stat().st_mode), old.read_text()) == (mode, TEXT)
    assert old.stat().st_mtime > 0


def test_a_new_file_has_the_mode_that_open_gives(old):
    trees.write(TREE, new := old.with_name("new.mrg"))
    assert new.stat().st_mode == old.stat().st_mode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(old):
    os.chown(old, 1234, 5678)
    trees.write(TREE, old)
    assert (old.stat().st_uid, old.stat().st_gid, old.read_text()) == (1234, 5678, TEXT)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_the_permissions_of_the_file_count_and_not_the_folders(old):
    old.parent.chmod(0o500)
    trees.write(TREE, old)
    old.parent.chmod(0o700)
    old.chmod(0o400)
    with pytest.raises(PermissionError):
        trees.write([], old)
    assert old.read_text() == TEXT


def test_a_file_that_is_a_mount_is_written(old, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(Path, "replace", busy)
    trees.write(TREE, old)
    assert [path.read_text() for path in old.parent.iterdir()] == [TEXT]


@pytest.mark.parametrize("length", [244, 255])
def test_the_longest_names(length, tmp_path):
    trees.write(TREE, path := tmp_path / ".mrg".rjust(length, "a"))
    assert path.read_text() == TEXT


def test_a_folder_is_refused_by_its_name(tmp_path):
    with pytest.raises(IsADirectoryError) as caught:
        trees.write(TREE, tmp_path, "ptb")
    assert str(caught.value.filename) == str(tmp_path)
