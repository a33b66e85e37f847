"""What a user meets who installs the package, and does not run it from the checkout."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_takes_every_folder_of_the_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("ugs_nerfstudio/**/*.py")}
    assert set(listed) == folders | {"ugs_nerfstudio.configs"}


def test_a_missing_system_library_gives_the_command_that_installs_it(tmp_path):
    missing = "libGL.so.1: cannot open shared object file: No such file or directory"
    (tmp_path / "cv2.py").write_text(f"raise ImportError({missing!r})")
    command = [sys.executable, "-m", "ugs_nerfstudio.cli", "plan", "--data", ".", "--output", "plan"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert missing in line
    assert "sudo apt install libegl1 libgl1" in line
