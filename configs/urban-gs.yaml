# The default. Times are shares of a block's steps. docs/recipes.md explains the slots.
version: 1

planning:
  appearance: { prior: 30 }
  partition: { unit: KdTree, overlap: 0.05, leaf_points: null }
  views: { unit: ShownArea, min_share: 0.05 }
  context: { unit: SeenContext, colour_only: false }

learning:
  effort: { passes: 30, min_steps: 2000, splats_per_pixel: 0.15 }
  scene_length: radius
  holes: { cell_pixels: 10, rim_cells: 4, stray_angle: 0.1 }
  framing: { masked: false }
  seeding: { opacity: 0.6, radius: 0.5, flatness: 1, max_angle: 0.1 }
  loss: { ssim_weight: 0.3 }
  background: { randomness: 0.5 }
  optimiser: { drawn_only: true }
  rates:
    position: 0.4
    position_unit: pixel
    position_decay: 0.03
    log_scale: 0.06
    rotation: 0.01
    opacity_logit: 0.05
    colour: 0.02
    harmonics: 0.005
    decay: 0.7
  poses: { rate: 0.2, decay: 0.1, start: 0.1 }
  limits: { max_angle: 0.04, max_height_angle: 0.02, max_stretch: 6, every: 20 }
  harmonics: { rises: [0.3] }
  density:
    rounds: { start: 0.03, stop: 0.7, passes_between: 1, min_rounds: 10, max_rounds: 30 }
    growth: { unit: AbsoluteGradientGrowth, threshold: 1.3, doubt: 2 }
    division: { unit: LongAxisSplit, offset: 0.8, opacity_factor: 0.7 }
    pruning: { min_opacity: 0.08 }
    thinning: { unit: BlendWeightThinning, times: [0.25, 0.45], ratio: 0.03, best_views: 3, volume_power: 0 }
