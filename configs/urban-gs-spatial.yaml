# Paper A, with its schedules scaled to the run. See docs/methods/spatial.md.
version: 1
base: 3dgs-short

planning:
  partition: { unit: CameraGrid, overlap: 0.2 }
  views: { unit: HullVisibility, min_cover: 0.25, quota: { least: 0.4, most: 2 } }

learning:
  resolution: { unit: CosineRamp, start_scale: 0.3, until: 0.5 }
  limits: { max_angle: 0.04, max_height_angle: 1, max_stretch: 100, every: 50 }
  supervision:
    every: 4
    losses:
      - { unit: PearsonDepth, weight: 1, decay: 0.01 }
  density:
    rounds: { start: 0.1667, stop: 0.6667, max_rounds: 151 }
    growth: { unit: DistanceWeightedGrowth, threshold: 0.0002 }
    thinning: { unit: BlendWeightThinning, times: [0.4, 0.85], ratio: 0.12, best_views: 5, volume_power: 0.1 }
