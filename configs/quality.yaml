# Larger photos, more splats and more steps, for when time matters less.
version: 1
base: urban-gs

defaults: { detail: 2 }

learning:
  effort: { passes: 100, min_steps: 6000, splats_per_pixel: 0.3 }
  density:
    growth: { threshold: 0.9 }
