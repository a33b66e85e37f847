"""A coloured mesh of a scene, fused one square piece at a time on a single voxel lattice."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from ugs_nerfstudio.deliver.fusion.bricks import BRICK
from ugs_nerfstudio.deliver.fusion.depth_view import DepthView, render_depth_view
from ugs_nerfstudio.deliver.fusion.field import Field
from ugs_nerfstudio.deliver.fusion.marching_cubes import extract_surface
from ugs_nerfstudio.deliver.fusion.view_cache import ViewCache
from ugs_nerfstudio.deliver.mesh import Mesh
from ugs_nerfstudio.deliver.site import Site, as_printed
from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry.camera import Camera
from ugs_nerfstudio.plan.plan import Plan
from ugs_nerfstudio.progress import with_progress
from ugs_nerfstudio.scene.rendering import Renderer

PIECE_BRICKS = 64
DEFAULT_VOXEL_PIXELS, MIN_VOXEL_PIXELS = 2.0, 0.25
MAX_GROUND_VOXELS = 1e9
"""Each gives a vertex or two, and mesh files count vertices in 32 bits."""

Piece = tuple[int, int]


def choose_voxel(plan: Plan, voxel: float | None) -> float:
    """The default for None, and otherwise the same size if it is workable."""
    pixel = plan.ground_pixel
    finest = as_printed(max(MIN_VOXEL_PIXELS * pixel, (plan.bounds.size().prod() / MAX_GROUND_VOXELS) ** 0.5))
    default, coarsest = max(DEFAULT_VOXEL_PIXELS * pixel, finest), as_printed(plan.viewing_distance / BRICK)
    if voxel is not None and not finest <= voxel <= coarsest:
        raise UserError(
            f"--voxel {voxel:g} does not suit this site, where a pixel covers {pixel:.3g}. Choose a size "
            f"between {finest:.3g} and {coarsest:.3g}, "
            f"or leave it out for {default:.3g}."
        )
    return voxel or default


def fuse_mesh(plan: Plan, scene: Renderer, planes: bool) -> Mesh:
    """The whole mesh in memory, in the local frame."""
    with tempfile.TemporaryDirectory() as scratch:
        parts = fuse_parts(plan, scene, planes, choose_voxel(plan, None), Site.of(plan), Path(scratch))
        fields = [(part.vertices, part.faces, part.colours) for part in parts]
    return Mesh(*map(np.concatenate, zip(*fields, strict=True)))


def fuse_parts(
    plan: Plan, scene: Renderer, planes: bool, voxel: float, site: Site, scratch: Path
) -> Iterator[Mesh]:
    """The mesh in instalments: faces count vertices from the first part on, and may use earlier ones."""
    views = ViewCache(partial(render_depth_view, plan, scene, voxel=voxel, planes=planes), scratch)
    pieces, field, welder = _cameras_of_pieces(plan, views, site), Field(), _Welder()
    on_site = sorted(piece for piece in pieces if site.outline.intersects(_square(piece, voxel)))
    for number, piece in enumerate(on_site, start=1):
        in_turn = with_progress(pieces[piece], len(pieces[piece]), f"Fusing piece {number} of {len(on_site)}")
        field.clear()
        for camera in in_turn:
            field.add(_cut_to(piece, views.view_from(camera)))
        owned = field.bricks[(_piece_at(field.bricks[:, :2]) == piece).all(axis=1)]
        vertices, faces, colours = extract_surface(field, owned)
        new, faces = welder.weld(piece, vertices, faces[site.contains(vertices * voxel)[faces].all(axis=1)])
        if len(faces):
            yield Mesh(vertices[new] * voxel, faces, colours[new])
    if not welder.count:
        raise UserError(
            "The scene shows no solid surface on the site. Train it longer, or check --voxel and --boundary."
        )


def _first_brick(piece: Piece) -> np.ndarray:
    """Piece (0, 0) is centred on the origin, as the site is, so a small site needs no other."""
    return PIECE_BRICKS * np.array(piece) - PIECE_BRICKS // 2


def _square(piece: Piece, voxel: float) -> shapely.Polygon:
    corner = _first_brick(piece)
    return shapely.box(*(BRICK * voxel * corner), *(BRICK * voxel * (corner + PIECE_BRICKS)))


def _piece_at(bricks: np.ndarray) -> np.ndarray:
    return (bricks - _first_brick((0, 0))) // PIECE_BRICKS


def _cameras_of_pieces(plan: Plan, views: ViewCache, site: Site) -> dict[Piece, list[Camera]]:
    pieces, box = defaultdict(list), site.box()
    cameras = [photo.camera for photo in plan.photos if not photo.held_out and len(box.seen_by(photo.camera))]
    for camera in with_progress(cameras, len(cameras), "Finding the surface"):
        columns = views.view_from(camera).bricks[:, :2]
        around = np.concatenate([columns + np.array([x, y]) for x in (-1, 0) for y in (-1, 0)])
        for x, y in set(zip(*_piece_at(around).T.tolist(), strict=True)):
            pieces[x, y].append(camera)
    return pieces


def _cut_to(piece: Piece, view: DepthView) -> DepthView:
    """With the neighbours' first bricks. Both give those the same updates, so the seam agrees to the bit."""
    inside = view.bricks[:, :2] - _first_brick(piece)
    return replace(view, bricks=view.bricks[((inside >= 0) & (inside <= PIECE_BRICKS)).all(axis=1)])


class _Welder:
    """Gives each position one vertex number. Pieces come in sorted order, so old seams can be forgotten."""

    def __init__(self) -> None:
        self.count = 0
        self._seams: dict[tuple[float, ...], int] = {}

    def weld(self, piece: Piece, vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `vertices` that are new, and the faces in the numbers of the whole mesh."""
        corner, side = BRICK * _first_brick(piece), BRICK * PIECE_BRICKS
        self._seams = {place: number for place, number in self._seams.items() if place[0] >= corner[0]}
        used, numbers = np.bincount(faces.ravel(), minlength=len(vertices)) > 0, np.full(len(vertices), -1)
        on_seam = used & ((vertices[:, :2] - corner) % side == 0).any(axis=1)
        seam = list(map(tuple, vertices[on_seam].tolist()))
        numbers[on_seam] = [self._seams.get(place, -1) for place in seam]
        new = np.flatnonzero(used & (numbers < 0))
        numbers[new] = self.count + np.arange(len(new))
        self.count += len(new)
        self._seams.update(zip(seam, numbers[on_seam].tolist(), strict=True))
        return new, numbers[faces]
