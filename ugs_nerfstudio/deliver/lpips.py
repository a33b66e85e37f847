"""LPIPS (Zhang et al., 2018) on VGG-16, with the linear heads that come with torchmetrics."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d

from ugs_nerfstudio.errors import UserError

HUB_MODEL = "timm/vgg16.tv_in1k"
HEADS = "torchmetrics/functional/image/lpips_models/vgg.pth"
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
"""The numbers of the convolutions in VGG's `features`. LPIPS compares the output of each stage."""
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Lpips:
    """torchmetrics' own class can only take its weights from PyTorch's download site."""

    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self.network = f"VGG-16 ({weights or HUB_MODEL})"
        self._stages = _read_stages(weights or _download(), device)
        heads = torch.load(str(distribution("torchmetrics").locate_file(HEADS)), device, weights_only=True)
        self._heads = [heads[f"lin{stage}.model.1.weight"].flatten() for stage in range(len(STAGES))]

    def __call__(self, pictures: Sequence[Tensor], target: Tensor) -> list[float]:
        """The distance of each picture from the target. All are [3, H, W], from 0 to 1."""
        wanted = list(self._features(target))
        return [
            sum(
                float(head @ (found - goal).square_().mean(dim=(1, 2)))
                for head, found, goal in zip(self._heads, self._features(picture), wanted, strict=True)
            )
            for picture in pictures
        ]

    def _features(self, picture: Tensor) -> Iterator[Tensor]:
        mean, deviation = picture.new_tensor([IMAGENET_MEAN, IMAGENET_DEVIATION])[:, :, None, None]
        features = (picture - mean) / deviation
        for number, stage in enumerate(self._stages):
            features = max_pool2d(features, 2) if number else features
            for weight, bias in stage:
                features = conv2d(features, weight, bias, padding=1).relu_()
            yield features * (features.square().sum(dim=0) + 1e-8).rsqrt()


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(HUB_MODEL, "model.safetensors"))
    except Exception as error:  # the hub passes on the errors of whichever HTTP client it uses
        raise UserError(
            f"The LPIPS weights could not be downloaded ({type(error).__name__}). Check the network, or copy "
            f"model.safetensors from https://huggingface.co/{HUB_MODEL} and give it as --lpips-weights."
        ) from None


def _read_stages(path: Path, device: torch.device) -> list[list[tuple[Tensor, Tensor]]]:
    from safetensors.torch import load_file

    try:
        state = (
            load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        )
        layers = {
            name: state[name].to(device, torch.float32) for name in state if name.startswith("features.")
        }
        return [
            [(layers[f"features.{n}.weight"], layers[f"features.{n}.bias"]) for n in stage]
            for stage in STAGES
        ]
    except Exception:  # neither reader has one error for a bad file
        raise UserError(
            f"{path} is missing or holds no VGG-16 weights. "
            f"Give model.safetensors of {HUB_MODEL}, or torchvision's vgg16 file, as --lpips-weights."
        ) from None
