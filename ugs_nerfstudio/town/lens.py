"""Pixels to rays and back, through a lens with COLMAP's SIMPLE_RADIAL distortion."""

import numpy as np

from ugs_nerfstudio.geometry.camera import Camera


class Lens:
    """Holds rays with z = 1 in the camera's own frame, which all the photos of a flight share."""

    def __init__(self, camera: Camera, distortion: float = 0.0) -> None:
        self.distortion = distortion
        self._focal, self._principal = np.array([camera.fx, camera.fy]), np.array([camera.cx, camera.cy])
        self._size = (camera.width, camera.height)
        pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).reshape(-1, 2)
        self.centre_rays = self._rays(pixels + 0.5)
        self.quarter_rays = self._rays(pixels[:, None] + [(u, v) for u in (0.25, 0.75) for v in (0.25, 0.75)])

    def _rays(self, pixels: np.ndarray) -> np.ndarray:
        bent = (pixels - self._principal) / self._focal
        bend = self.distortion * np.sum(bent**2, axis=-1, keepdims=True)
        stretch = np.ones_like(bend)
        for _ in range(6 if self.distortion else 0):  # Newton's method
            stretch -= (stretch + bend * stretch**3 - 1) / (1 + 3 * bend * stretch**2)
        return np.concatenate([bent * stretch, np.ones_like(bend)], axis=-1)

    def project(self, camera: Camera, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixel positions of points, and which of them lie in the picture."""
        straight, depths = camera.project(points)
        offsets = straight - self._principal
        bend = self.distortion * np.sum((offsets / self._focal) ** 2, axis=1)
        pixels = straight + offsets * bend[:, None]
        unfolded = 1 + 3 * bend > 0  # a barrel would bring points far outside the view back into it
        return pixels, (depths > 0) & unfolded & np.all((pixels >= 0) & (pixels < self._size), axis=1)
