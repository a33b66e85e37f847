"""How well a mesh matches a reference point cloud."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ugs_nerfstudio.deliver.mesh import Mesh
from ugs_nerfstudio.deliver.open3d_loader import load_open3d
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.region import Region

SAMPLES = 250_000
"""They give the precision a standard error of about 0.001, whatever the size of the site."""


@dataclass(frozen=True)
class SurfaceScores:
    precision: float
    """The share of the mesh's area that lies within the distance of a reference point."""
    recall: float
    """The share of the reference points that lie within the distance of the mesh."""
    f1: float


def surface_scores(
    mesh: Mesh, reference_points: np.ndarray, bounds: Region, distance: float
) -> SurfaceScores:
    """All in one frame. Only what lies within `bounds` is scored."""
    samples, reference = (points[bounds.contains(points)] for points in (_sample(mesh), reference_points))
    if not len(reference):
        raise UserError("No reference point lies on the site. Give a cloud in the frame of the input poses.")
    if not len(samples):
        raise UserError("No part of the mesh lies on the site. Give a mesh of this capture.")
    precision = float(np.mean(KDTree(reference).query(samples, distance_upper_bound=distance)[0] < distance))
    recall = float(np.mean(_distances_to(mesh, reference) < distance))
    return SurfaceScores(precision, recall, 2 * precision * recall / (precision + recall or 1))


def _sample(mesh: Mesh) -> np.ndarray:
    a, b, c = mesh.vertices[mesh.faces.T]
    areas, rng = np.linalg.norm(np.cross(b - a, c - a), axis=1), np.random.default_rng(0)
    if not areas.any():
        return np.empty((0, 3))
    chosen = mesh.faces[np.sort(rng.choice(len(areas), SAMPLES, p=areas / areas.sum()))]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), SAMPLES), mesh.vertices[chosen])


def _distances_to(mesh: Mesh, points: np.ndarray) -> np.ndarray:
    """To the faces themselves. Gaps between samples would lower the recall of a large site."""
    o3d = load_open3d()
    faces, tensor = o3d.t.geometry.RaycastingScene(), o3d.core.Tensor
    faces.add_triangles(tensor(mesh.vertices.astype(np.float32)), tensor(mesh.faces.astype(np.uint32)))
    return faces.compute_distance(tensor(points.astype(np.float32))).numpy()
