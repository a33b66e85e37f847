"""The entry points of `ns-train`. Every `ns-*` command imports this, so it loads no kernels."""

from nerfstudio.plugins.types import MethodSpecification

from ugs_nerfstudio.nerfstudio_plugin.config import UrbanTrainerConfig

URBAN_GS = MethodSpecification(
    config=UrbanTrainerConfig(method_name="urban-gs", vis="viewer"),
    description="Gaussian splats for drone surveys: plans blocks, trains them and merges them.",
)
