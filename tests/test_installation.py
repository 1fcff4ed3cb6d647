"""The package works outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_installed_package_holds_every_file_and_its_command_runs(tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "recbench", source / "recbench", ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    expected = files(source / "recbench")
    install = "install", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"
    subprocess.run([sys.executable, "-m", "pip", *install, "--target", target, source], check=True)
    assert files(target / "recbench") == expected

    environment = os.environ | {"PYTHONPATH": str(target)}
    command = [sys.executable, target / "bin" / "recbench", "list"]
    assert b"safer2" in subprocess.check_output(command, cwd=tmp_path, env=environment)
