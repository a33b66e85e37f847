"""A splat budget that rises with the resolution. Paper B, equations 16 and 17."""

from dataclasses import dataclass

from ugs_nerfstudio.quantities import NonNegative, Positive, Share


@dataclass(frozen=True)
class MomentumRation:
    start_factor: Positive
    """The first guess at the final count, in seeds."""
    decay: Share
    gain: NonNegative
    max_growth: NonNegative
    """The share by which one round may grow the count."""

    def target(self, earlier: float, wanting: int) -> float:
        """The final count, revised by the number of splats that are over the growth threshold."""
        return max(earlier, self.decay * earlier + self.gain * wanting)

    def limit(self, seeds: int, target: float, count: int, scale: float, growth_progress: float) -> int:
        """`scale` is the share of the full width that is being trained at."""
        return int(
            min(seeds + (target - seeds) * scale ** (2 - growth_progress), (1 + self.max_growth) * count)
        )
