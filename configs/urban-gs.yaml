# The default recipe. Times are shares of a block's steps. docs/recipes.md explains every key.
version: 1

planning:
  appearance: { unit: SharedPointExposure, prior: 30 }
  partition: { unit: KdTree, overlap: 0.05 }
  views: { unit: SharedPoints, block_share: 0.1, view_share: 0.1 }
  context: { unit: SeenContext, colour_only: false }

learning:
  holes: { cell_pixels: 10, rim_cells: 4 }
  seeding: { opacity: 0.6, radius: 0.5, max_angle: 0.1 }
  effort: { passes: 30, min_steps: 2000, splats_per_pixel: 0.15 }
  loss: { ssim_weight: 0.3 }
  background: { randomness: 1 }
  rates:
    position: 0.4
    position_decay: 0.03
    log_scale: 0.06
    rotation: 0.01
    opacity_logit: 0.05
    colour: 0.02
    harmonics: 0.005
    decay: 0.5
  limits: { max_angle: 0.06, max_stretch: 6, every: 20 }
  harmonics: { rises: [0.3] }
  resolution: { unit: Halvings, doublings: [] }
  rounds: { start: 0.03, stop: 0.5, passes_between: 1, min_rounds: 10, max_rounds: 30 }
  growth: { unit: AbsoluteGradientGrowth, threshold: 1.8 }
  division: { unit: LongAxisSplit, offset: 0.8, opacity_factor: 0.7 }
  pruning: { unit: OpacityPruning, min_opacity: 0.02 }
