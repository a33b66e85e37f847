"""The town in its own frame: metres east, north and up from the ground at its centre."""

import numpy as np
from scipy.spatial.transform import Rotation

from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.geometry.frames import Similarity
from ugs_nerfstudio.town.flight import OVERSHOOT, exposure_gains, fly, misplaced
from ugs_nerfstudio.town.layout import lay_out
from ugs_nerfstudio.town.lens import Lens
from ugs_nerfstudio.town.shading import shade_pixels
from ugs_nerfstudio.town.spec import TownSpec
from ugs_nerfstudio.town.surfaces import sample_surfaces
from ugs_nerfstudio.town.tracing import build_grid


class Town:
    def __init__(self, spec: TownSpec) -> None:
        layout_rng, flight_rng, frame_rng = np.random.default_rng(spec.seed).spawn(3)
        self.grid = build_grid(lay_out(spec.size / 2 + OVERSHOOT * spec.flight_height, layout_rng))
        self.cameras = fly(spec, flight_rng)
        self.gains = exposure_gains(len(self.cameras), spec.exposure_drift, flight_rng)
        self.stored_cameras = [misplaced(camera, spec, flight_rng) for camera in self.cameras]
        self.source_from_town = Similarity(
            Rotation.from_quat(frame_rng.normal(size=4)).as_matrix(),
            frame_rng.uniform(-3, 3, 3),
            frame_rng.uniform(5, 15) / spec.size,
        )

    def render(self, camera: Camera, lens: Lens | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Colour [H, W, 3] from 0 to 1, and z-depth [H, W] at the pixel centres. No lens means a pinhole."""
        lens = lens or Lens(camera)
        eye, rotation = tuple(map(float, camera.centre)), np.array(camera.rotation, float, order="C")
        rgbd = np.empty((camera.height, camera.width, 4), np.float32)
        shade_pixels(self.grid, eye, rotation, lens.centre_rays, lens.quarter_rays, rgbd.reshape(-1, 4))
        return rgbd[..., :3].clip(0, 1), rgbd[..., 3].copy()

    def surface_points(self, spacing: float) -> np.ndarray:
        """[N, 3], on every open surface of the built area, which reaches past the surveyed square."""
        return sample_surfaces(self.grid, spacing)
