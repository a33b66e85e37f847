# The baseline: the rules and defaults of nerfstudio 1.1.5's splatfacto, in one block.
# Its schedules, made for 30,000 steps, are scaled to the run. splatfacto-stock leaves them unscaled.
version: 1

planning:
  partition: { unit: KdTree, overlap: 0.05, leaf_points: null }
  views: { unit: SharedPoints, block_share: 0.1, view_share: 0.3 }
  context: { unit: SeenContext, colour_only: false }

learning:
  effort: { passes: 1, min_steps: 30000, splats_per_pixel: 10 }
  scene_length: extent
  seeding: { opacity: 0.1, radius: 1, flatness: 1, max_angle: 100 }
  loss: { ssim_weight: 0.2 }
  background: { randomness: 1 }
  optimiser: { drawn_only: false }
  rates:
    position: 0.00016
    position_unit: scene
    position_decay: 0.01
    log_scale: 0.005
    rotation: 0.001
    opacity_logit: 0.05
    colour: 0.0025
    harmonics: 0.000125
    decay: 1
  harmonics: { rises: [0.0333, 0.0667, 0.1] }
  resolution: { unit: Halvings, doublings: [0.1, 0.2] }
  density:
    rounds: { start: 0.02, stop: 0.4967, passes_between: 0.5, min_rounds: 20, max_rounds: 144 }
    growth: { unit: MeanGradientGrowth, threshold: 0.0008, absolute: true }
    division: { unit: CloneOrSplit, clone_below: 0.01, shrink: 1.6 }
    pruning: { min_opacity: 0.1 }
    oversize: { drop_from: 0.1, max_size: 0.5, screen_until: 0.1333, split_screen: 0.05, drop_screen: 0.15 }
    reset: { times: [0.1, 0.2, 0.3, 0.4], opacity: 0.2, rest_passes: 1.5 }
