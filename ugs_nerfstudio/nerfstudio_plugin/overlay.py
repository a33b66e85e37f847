"""Block outlines and a first view of the whole site, in the live viewer and in `ns-viewer`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from nerfstudio.viewer.viewer_elements import ViewerControl

if TYPE_CHECKING:
    from ugs_nerfstudio.plan.plan import Plan

OUTLINE_COLOUR = (0, 255, 255)
OUTLINE_HEIGHT = 0.1
"""As a share of the viewing distance: the ground would hide lines that lay on it."""
FIRST_VIEW = np.array([0.0, -1.1, 1.3])


class BlockOverlay(ViewerControl):
    def __init__(self, plan: "Plan") -> None:
        self._plan = plan

    def _setup(self, viewer: Any) -> None:
        super()._setup(viewer)
        plan, server = self._plan, viewer.viser_server
        scale = plan.unit_from_local.scale * VISER_NERFSTUDIO_SCALE_RATIO
        group = server.scene.add_frame("/blocks", show_axes=False)
        for number, outline in enumerate(plan.outlines()):
            corners = scale * np.column_stack(
                [outline, np.full(len(outline), OUTLINE_HEIGHT * plan.viewing_distance)]
            )
            server.scene.add_spline_catmull_rom(
                f"/blocks/{number}",
                corners,
                curve_type="catmullrom",
                tension=0,
                line_width=3,
                color=OUTLINE_COLOUR,
            )
            server.scene.add_label(
                f"/blocks/{number}/label", f"Block {number}", position=corners.mean(axis=0)
            )
        checkbox = server.gui.add_checkbox("Block outlines", True)
        checkbox.on_update(lambda _: setattr(group, "visible", checkbox.value))

        @server.on_client_connect
        def look_at_site(client: Any) -> None:
            with client.atomic():
                client.camera.position = VISER_NERFSTUDIO_SCALE_RATIO * FIRST_VIEW
                client.camera.look_at = np.zeros(3)
