"""Join trained blocks into one scene in which each position has one owner."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ugs_nerfstudio.geometry.region import Region
from ugs_nerfstudio.render.constants import MIN_ALPHA
from ugs_nerfstudio.splats.ply import PlyFile, write_ply
from ugs_nerfstudio.splats.splats import Splats


def owned_part(splats: Splats, region: Region, limit: int) -> Splats:
    """The splats in the region that can show. Some drift in as they train, so the limit is held here too."""
    kept = splats[
        region.contains(splats.means) & (splats.opacities() > MIN_ALPHA) & splats.rows.isfinite().all(1)
    ]
    if len(kept) <= limit:
        return kept
    log_area = kept.log_scales.sum(dim=1) - kept.log_scales.amin(dim=1)
    return kept[torch.topk(kept.opacities().log() + log_area, limit).indices.sort().values]


def merge_blocks(blocks: Sequence[PlyFile], path: Path) -> None:
    """Each file holds the owned part of one block."""
    parts = (part for block in blocks for part in block.parts())
    write_ply(path, parts, sum(block.count for block in blocks), max(block.degree for block in blocks))
