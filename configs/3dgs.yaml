# The rules of "3D Gaussian Splatting for Real-Time Radiance Field Rendering", which the three papers build on.
version: 1

planning:
  partition: { unit: KdTree, overlap: 0.05, leaf_points: null }
  views: { unit: SharedPoints, block_share: 0.1, view_share: 0.3 }
  context: { unit: SeenContext, colour_only: false }

learning:
  effort: { passes: 80, min_steps: 4000, splats_per_pixel: 0.5 }
  scene_length: radius
  seeding: { opacity: 0.1, radius: 1, flatness: 1, max_angle: 100 }
  loss: { ssim_weight: 0.2 }
  background: { randomness: 0 }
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
  harmonics: { rises: [0.1, 0.2, 0.3] }
  density:
    rounds: { start: 0.0167, stop: 0.5, passes_between: 1, min_rounds: 20, max_rounds: 145 }
    growth: { unit: MeanGradientGrowth, threshold: 0.0002, absolute: false }
    division: { unit: CloneOrSplit, clone_below: 0.01, shrink: 1.6 }
    pruning: { min_opacity: 0.005 }
