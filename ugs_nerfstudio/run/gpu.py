"""Choose the device. A card that cannot be used stops the command: the CPU might take days instead."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

import torch
from filelock import FileLock

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.run.settings import DeviceName

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR, DISPLAY_CLASS = "0x10de", "0x03"


def has_card() -> bool:
    """Whether there is an NVIDIA card that the user has not hidden, usable or not."""
    if torch.cuda.is_available():
        return True
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):  # the last is Slurm's
        return False
    return _driver_lists_a_card() or any(
        vendor.read_text().startswith(NVIDIA_VENDOR)
        and vendor.with_name("class").read_text().startswith(DISPLAY_CLASS)
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def choose_device(name: DeviceName, cpu_flag: str = "--device cpu", splats: bool = True) -> torch.device:
    """Without a name, the GPU if there is a card. Work without `splats` needs only torch."""
    device = torch.device(name or ("cuda" if has_card() else "cpu"))
    if device.type == "cuda" and (fault := gpu_fault() if splats else _torch_fault()):
        raise UserError(f"{fault} To work without the GPU, give {cpu_flag}.")
    return device


def gpu_fault() -> str | None:
    """Why the GPU cannot train, with the cure."""
    from ugs_nerfstudio.run.trial import trial_fault

    if fault := setup_fault():
        return fault
    if fault := trial_fault(torch.device("cuda")):
        return (
            f"A trial on the {torch.cuda.get_device_name()} failed ({fault}). Check that this build of torch "
            "supports the card, and that gcc and Python's headers are installed: Triton needs them."
        )
    return None


def setup_fault() -> str | None:
    """The first call on a machine compiles gsplat."""
    return _torch_fault() or _gsplat_fault()


def _driver_lists_a_card() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program and subprocess.run([program, "-L"], capture_output=True).stdout.startswith(b"GPU"))


def _torch_fault() -> str | None:
    if torch.cuda.is_available():
        return None
    if not torch.version.cuda:
        return "This build of torch has no CUDA. Install one that has."
    if not _driver_lists_a_card():
        return (
            "No NVIDIA driver answers for a card. Install the driver, or start the container or job with "
            "a GPU, until nvidia-smi lists one."
        )
    return (
        f"torch cannot use the NVIDIA card. It is built for CUDA {torch.version.cuda}: update the driver "
        "until nvidia-smi shows that version or a later one, or install a torch for an older CUDA."
    )


def _gsplat_fault() -> str | None:
    if not importlib.util.find_spec("gsplat.csrc"):  # as it comes from PyPI
        if not (nvcc := shutil.which("nvcc")):
            return f"gsplat has to compile. Install CUDA Toolkit {torch.version.cuda} and put nvcc on PATH."
        if not shutil.which("ninja"):
            return "gsplat needs ninja on PATH. Activate the environment that it is installed in."
        os.environ.setdefault("CUDA_HOME", str(Path(nvcc).resolve().parents[1]))  # torch follows no links
    from torch.utils.cpp_extension import get_default_build_root

    builds = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root())
    try:
        with FileLock(builds / "gsplat.lock"):  # gsplat deletes a build that another process has begun
            importlib.import_module("gsplat.cuda._backend")
    except (RuntimeError, ImportError, OSError) as error:
        lines = str(error).splitlines() or [""]
        cause = next((line for line in lines if "error" in line.partition("nvcc ")[0]), lines[0])
        return (
            f"gsplat did not build or load ({cause.strip()[-200:]}). It needs the nvcc of CUDA "
            f"{torch.version.cuda}, that Toolkit's folder in CUDA_HOME, and a g++ that it supports. "
            f"If memory ran out, set MAX_JOBS=2. After a change of torch, delete {builds}."
        )
    return None
