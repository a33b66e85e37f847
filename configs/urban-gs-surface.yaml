# Paper C, with its schedules scaled to the run. See docs/methods/surface.md.
version: 1
base: 3dgs-short

coarse:
  step_share: 0.5
  learning:
    resolution: { unit: Halvings, doublings: [1] }
    rates: { position: 0.00016, log_scale: 0.01 }
    harmonics: { rises: [0.6] }
    density:
      thinning: { times: [1], ratio: 0.2 }

planning:
  partition: { unit: ContractedGrid, overlap: 0.05, foreground: 0.5 }
  views: { unit: RemovalLoss, min_loss: 0.08 }

learning:
  seeding: { flatness: 0.5 }
  rates: { position: 0.000064, log_scale: 0.008 }
  flattening: { weight: 1 }
  supervision:
    every: 4
    losses:
      - { unit: RenderedNormal, weight: 0.01, decay: 1 }
      - { unit: DepthNormal, weight: 0.01, decay: 1 }
      - { unit: ConfidentInverseDepth, weight: 1, decay: 0.01, slope_tolerance: 0.01, error_tolerance: 0.1 }
  density:
    thinning: { unit: CellAdaptiveThinning, times: [0.3, 0.52, 0.8], ratio: 0.09, cell_factor: 1.2, volume_power: 0.5 }
