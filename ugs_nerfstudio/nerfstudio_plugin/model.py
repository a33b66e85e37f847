"""The scene as nerfstudio's tools see it. The learner trains it; this only shows it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import ModelConfig
from nerfstudio.models.splatfacto import SplatfactoModel
from torch import Tensor

from ugs_nerfstudio.deliver.viewer.guard import guard_servers
from ugs_nerfstudio.errors import short_errors
from ugs_nerfstudio.files import check_version
from ugs_nerfstudio.nerfstudio_plugin.cameras import from_nerfstudio
from ugs_nerfstudio.nerfstudio_plugin.overlay import BlockOverlay
from ugs_nerfstudio.run.gpu import choose_device

if TYPE_CHECKING:
    from ugs_nerfstudio.splats.splats import Splats


@dataclass
class UrbanModelConfig(ModelConfig):
    _target: type = field(default_factory=lambda: UrbanModel)
    sh_degree: int = 3
    """`ns-export` writes harmonics when this is above 0. The recipe sets the real degree."""


class UrbanModel(SplatfactoModel):
    def populate_modules(self) -> None:
        from ugs_nerfstudio.splats.splats import COLUMNS_PER_DEGREE, Splats

        plan, self._is_thinned = self.kwargs["metadata"]["run"].plan, False
        self.near = plan.near * plan.unit_from_local.scale
        self.overlay = BlockOverlay(plan)
        guard_servers()  # every tool makes the model before its viewer
        self.camera_optimizer = CameraOptimizerConfig(mode="off").setup(
            num_cameras=self.num_train_data, device="cpu"
        )
        self.step, self.crop_box, self.background_color = 0, None, torch.zeros(3)
        self.hold(Splats(torch.zeros(0, COLUMNS_PER_DEGREE)))

    def hold(self, splats: "Splats") -> None:
        """Make these the model's parameters, and show them. `gauss_params` is what `ns-export` writes."""
        from ugs_nerfstudio.run.nerfstudio_checkpoint import gauss_params

        params = {name: torch.nn.Parameter(values, False) for name, values in gauss_params(splats).items()}
        self.gauss_params = torch.nn.ParameterDict(params)
        self.shown: Callable[[], Splats] = lambda: splats

    def load_state_dict(self, state: dict[str, Tensor], **_: Any) -> None:
        from ugs_nerfstudio.run.nerfstudio_checkpoint import splats_from

        with short_errors():
            check_version(int(state.get("version", 0)), Path("The checkpoint"))
            choose_device(self.device.type, "an empty CUDA_VISIBLE_DEVICES")
            splats = splats_from({name: state[f"gauss_params.{name}"] for name in self.gauss_params})
            if len(splats) < state["merged_splats"]:
                splats = self._as_much_as_fits()
        self.hold(splats.to(self.device))

    def _as_much_as_fits(self) -> "Splats":
        """The checkpoint of a large scene holds only a part, and this machine may have room for more."""
        from ugs_nerfstudio.run.finishing import run_memory
        from ugs_nerfstudio.scene.thinning import read_thinned

        run = self.kwargs["metadata"]["run"]
        file = run.scene()
        splats = read_thinned(file, run_memory(run, self.device).splats)
        self._is_thinned = len(splats) < file.count
        if self._is_thinned:
            print(f"The scene is thinned from {file.count:,} to {len(splats):,} splats to fit the memory.")
        return splats.moved(run.plan.unit_from_local)

    @property
    def means(self) -> Tensor:
        """`ns-export` reads this first. So does the viewer, which reads every property but uses none."""
        return _Withheld() if self._is_thinned else self.gauss_params["means"]  # type: ignore[return-value]

    @property
    def num_points(self) -> int:
        return len(self.gauss_params["means"])

    def get_training_callbacks(self, _: Any) -> list[Any]:
        return []

    def get_outputs(self, camera: Cameras) -> dict[str, Tensor]:
        from ugs_nerfstudio.render.backends import render
        from ugs_nerfstudio.render.interface import Request

        override = renderers.BACKGROUND_COLOR_OVERRIDE
        background = self.background_color if override is None else override
        with short_errors(), _uninterrupted():
            splats = self.shown()
            if self.crop_box is not None:
                splats = splats[self.crop_box.within(splats.means).reshape(-1)]
            request = Request(self.near, tuple(background.tolist()), depth=True)
            rendering = render(splats, from_nerfstudio(camera), request)
        assert rendering.depth is not None
        alpha = rendering.alpha[..., None]
        depth = rendering.depth[..., None] / alpha.clamp(min=1e-6)
        return {
            "rgb": rendering.colour.permute(1, 2, 0).clamp(0, 1).contiguous(),
            # The viewer hides what lies behind this depth, so empty pixels are put far away.
            "depth": torch.where(alpha > 0, depth, depth.max() if alpha.any() else 1 / self.near),
            "accumulation": alpha,
        }

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, int]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        from ugs_nerfstudio.deliver.evaluation import score

        if self._is_thinned:
            sys.exit("Error: the scene is too large for ns-eval to score whole. Use `ugs evaluate RUN`.")
        held_out = self.kwargs["metadata"]["run"].held_out
        with short_errors():
            colour, photo, counted = held_out.beside(batch["image_idx"], outputs["rgb"].permute(2, 0, 1))
        picture = torch.cat([photo / 255, colour], dim=2).permute(1, 2, 0)
        return asdict(score(colour, photo, counted)), {"img": picture}


class _Withheld:
    def cpu(self) -> NoReturn:
        sys.exit(
            "Error: the scene is too large for ns-export to write whole. "
            "Use `ugs export RUN --format ply --output FILE`."
        )


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """The viewer aborts a render by raising from a trace hook, which could leave a lock held."""
    hook = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(hook)
