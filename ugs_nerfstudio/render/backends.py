"""The renderer for wherever the splats are."""

import importlib.util
import logging
import shutil

import torch

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.render.cpu import renderer as cpu
from ugs_nerfstudio.render.interface import Rendering, Request
from ugs_nerfstudio.splats.splats import Splats


def cuda_fault() -> str | None:
    """Why gsplat cannot run here, with the cure."""
    if not torch.cuda.is_available():
        return "torch sees no NVIDIA GPU. Check nvidia-smi and the build of torch."
    if not shutil.which("nvcc") and not importlib.util.find_spec("gsplat.csrc"):
        return f"gsplat has to compile. Install CUDA Toolkit {torch.version.cuda} and put nvcc on PATH."
    return None


def default_device() -> torch.device:
    """For work that is short enough on a CPU too."""
    fault = cuda_fault()
    if fault and torch.cuda.is_available():
        logging.getLogger(__name__).warning(f"Using the CPU. {fault}")
    return torch.device("cpu" if fault else "cuda")


def render(splats: Splats, camera: Camera, request: Request) -> Rendering:
    if splats.rows.is_cuda:
        from ugs_nerfstudio.render import cuda  # CPU users need not wait for gsplat to import

        return cuda.render(splats, camera, request)
    return cpu.render(splats, camera, request)
