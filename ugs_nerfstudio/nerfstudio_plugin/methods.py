"""The entry points of `ns-train`. Every `ns-*` command imports this, so it loads no kernels."""

from nerfstudio.plugins.types import MethodSpecification

from ugs_nerfstudio.nerfstudio_plugin.config import UrbanTrainerConfig


def _method(name: str, description: str, recipe: str | None) -> MethodSpecification:
    return MethodSpecification(UrbanTrainerConfig(method_name=name, recipe=recipe, vis="viewer"), description)


# With no recipe named, a saved plan brings its own.
URBAN_GS = _method(
    "urban-gs", "Gaussian splats for drone surveys: plans blocks, trains and merges them.", None
)
SPATIAL = _method("urban-gs-spatial", "urban-gs with the recipe of Spatially Aware 3DGS.", "urban-gs-spatial")
SCHEDULED = _method(
    "urban-gs-scheduled", "urban-gs with the recipe of resource-scheduled 3DGS.", "urban-gs-scheduled"
)
SURFACE = _method(
    "urban-gs-surface", "urban-gs with the recipe of UrbanGS, for accurate surfaces.", "urban-gs-surface"
)
