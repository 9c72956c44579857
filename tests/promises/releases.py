"""The released commits, each laid out as a package that child processes import in place of the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import GUARD, ROOT, run

COMMITS = {
    "0.1.0": "102773e962c755c11556e6693b336d7fbeaf7ea8",
}
"""A release adds a line, and no line is ever removed. All that is promised is read from these commits."""

PROGRAMS = Path(__file__).with_name("released")


@dataclass(frozen=True)
class Package:
    """One version of opship, and how to run it with this interpreter."""

    tree: Path
    """Its repository's files."""
    environment: dict[str, str]

    @property
    def project(self):
        return tomllib.loads((self.tree / "pyproject.toml").read_text())["project"]

    @property
    def entry_point(self):
        return self.project["scripts"]["opship"]

    def python(self, *arguments, env=None, **options):
        return run([sys.executable, "-P", *arguments], env=self.environment | (env or {}), **options)

    def program(self, name, *arguments, **options):
        """Run a file of `released/`, and return the JSON on the last line that it prints."""
        return json.loads(self.python(PROGRAMS / name, *arguments, **options).stdout.splitlines()[-1])

    def command(self, *arguments):
        """The `opship` command. The installed script would call the checkout's entry point."""
        module, function = self.entry_point.split(":")
        return ["-c", f"from {module} import {function}; {function}()", *arguments]

    def opship(self, *arguments, **options):
        """Run a command, and return its `--json` document."""
        done = self.python(*self.command(*arguments, "--json"), stdin=subprocess.DEVNULL, **options)
        return json.loads(done.stdout)


CURRENT = Package(ROOT, {})


def lay_out(commit, folder):
    """Unpack `commit` under `folder`, and arrange its folders as installing it would."""
    if not _is_in_history(commit):
        pytest.skip(f"The released commit {commit[:7]} is not in git's history: run `git fetch --unshallow`.")
    tree, site = folder / "tree", folder / "site"
    run(["git", "archive", "--output", folder / "tree.tar", commit], cwd=ROOT)
    tree.mkdir()
    run(["tar", "-xf", folder / "tree.tar", "-C", tree])
    folders = tomllib.loads((tree / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
    for package, source in sorted(folders.items()):
        shutil.copytree(tree / source, site.joinpath(*package.split(".")))
    shutil.copy(PROGRAMS / "sitecustomize.py", site)
    return Package(tree, {"PYTHONPATH": os.pathsep.join([str(site), str(GUARD)])})


def _is_in_history(commit):
    look_up = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return bool(shutil.which("git")) and subprocess.run(look_up, cwd=ROOT, capture_output=True).returncode == 0
