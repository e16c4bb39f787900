"""Utilities that create users' files in output directories, and simulate `kill -9` while CueGate writes there."""

import os
import shutil
from contextlib import contextmanager

import pytest


class UserFileTracker:
    """Files, links and directories with unique content. `external_directory` holds the targets of the links."""

    def __init__(self, root, external_directory, rng):
        self.root, self.external_directory, self.rng = root, external_directory, rng
        self.expected = {}  # the path of each content or link target
        self.link_targets = {}
        external_directory.mkdir(exist_ok=True)

    def create_file(self, path, kind=None):
        """Create a file of `kind` at `path`, replacing CueGate's file there but never a user's."""
        if self.is_user_file(path) or path.is_dir():
            return
        kind = kind or self.rng.choice(["file", "file", "file", "link", "dangling_link", "directory"])
        content = f"user-{self.rng.getrandbits(64):016x}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if kind == "directory":
            path.mkdir()
            path /= "notes.txt"
        if kind.endswith("link"):
            path.symlink_to(self.external_directory / content)
            if kind == "link":
                self.link_targets[content] = self.external_directory / content
                path.write_text(content)
        else:
            path.write_text(content)
        self.expected[content] = path

    def is_user_file(self, path):
        return (path.is_symlink() or path.is_file()) and read_marker(path) in self.expected

    def assert_preserved(self):
        """Assert that every file still exists somewhere under the root, and that no link's target was written."""
        markers = {read_marker(path) for path in self.root.rglob("*") if path.is_symlink() or path.is_file()}
        assert {str(path) for content, path in self.expected.items() if content not in markers} == set()
        assert all(path.read_text() == content for content, path in self.link_targets.items())


def read_marker(path):
    return path.readlink().name if path.is_symlink() else path.read_bytes()[:64].decode("latin-1")


@contextmanager
def record_crash_states(directory, snapshot_directory):
    """Yield a list that receives a copy of `directory` before each rename, unlink and fsync in the block."""
    snapshots = []

    def wrap_with_snapshot(function):
        def take_snapshot_and_call(*args, **kwargs):
            snapshots.append(shutil.copytree(directory, snapshot_directory / str(len(snapshots)), symlinks=True))
            return function(*args, **kwargs)

        return take_snapshot_and_call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "rename", "unlink", "fsync"):
            patch.setattr(os, name, wrap_with_snapshot(getattr(os, name)))
        yield snapshots


def restore_snapshot(snapshot, directory):
    shutil.rmtree(directory)
    snapshot.rename(directory)


def read_tree(directory, pattern="*"):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob(pattern) if path.is_file()}
