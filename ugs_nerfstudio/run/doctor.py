"""What this machine can run, and the cure for what it cannot."""

import ctypes.util
import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version

import torch

from ugs_nerfstudio import extras
from ugs_nerfstudio.errors import LIBRARIES_CURE
from ugs_nerfstudio.run.gpu import gpu_fault, has_card
from ugs_nerfstudio.run.machine import GB, free_memory
from ugs_nerfstudio.run.trial import trial_fault

LIBRARIES = "EGL", "GL", "glib-2.0", "gomp", "usb-1.0"
OPTIONAL = {
    "Orthophotos and LAS": ("rasterio", "laspy", "lazrs"),
    "--workers": ("ray",),
    "Depth models": ("transformers",),
}


@dataclass(frozen=True)
class Finding:
    subject: str
    fault: str | None
    remark: str = "works"
    stops_training: bool = False

    def __str__(self) -> str:
        return f"{self.subject:<22}{f'NO. {self.fault}' if self.fault else self.remark}"


def examine() -> Iterator[Finding]:
    versions = (f"{name} {version(name)}" for name in ("ugs-nerfstudio", "nerfstudio", "torch", "gsplat"))
    yield Finding("Versions", None, f"Python {platform.python_version()}, {', '.join(versions)}")
    fault = trial_fault(torch.device("cpu"))
    yield Finding(
        "Training on the CPU",
        fault and f"A trial failed ({fault}). Install the package again, in a new environment.",
        f"works, with {torch.get_num_threads()} threads and {free_memory() / GB:.1f} GB free",
        stops_training=True,
    )
    yield _gpu()
    has_libraries = all(map(ctypes.util.find_library, LIBRARIES))
    yield Finding("System libraries", None if has_libraries else LIBRARIES_CURE, "ready")
    yield Finding(
        "Videos by ns-render",
        None if shutil.which("ffmpeg") else "On Debian or Ubuntu, run: sudo apt install ffmpeg",
        "ready",
    )
    for subject, modules in OPTIONAL.items():
        yield Finding(subject, extras.cure(*modules), "ready")


def _gpu() -> Finding:
    subject = "Training on a GPU"
    if not has_card():
        return Finding(subject, None, "there is no NVIDIA card, so the CPU is used")
    if fault := gpu_fault():
        return Finding(subject, f"{fault} Or train with --machine.device-type cpu.", stops_training=True)
    free = torch.cuda.mem_get_info()[0] / GB
    return Finding(subject, None, f"works, on the {torch.cuda.get_device_name()} with {free:.1f} GB free")
