"""Submodules and Git LFS files for test repositories. Neither needs a server or the git-lfs program."""

import hashlib

from chalk.testing.transports import commit, git


def add_submodule(folder, library, path):
    """Check it out, with its own submodules. Its address then becomes one that no sandbox could sign in to."""
    git(folder, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library, path)
    git(folder, "-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init", "--recursive")
    git(folder / path, "remote", "set-url", "origin", "https://pat:made-up-token@forge.invalid/library")
    return commit(folder)


def pointer_to(content):
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def lfs_object(folder, content):
    oid = hashlib.sha256(content).hexdigest()
    return folder / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid


def add_to_lfs(folder, path, content):
    stored = lfs_object(folder, content)
    stored.parent.mkdir(parents=True)
    stored.write_bytes(content)
    return commit(folder, {path: pointer_to(content), ".gitattributes": "*.bin filter=lfs -text\n"})
