# Paper B, with its schedules scaled to the run. See docs/methods/scheduled.md.
version: 1
base: 3dgs-short

planning:
  partition: { leaf_points: 300000 }
  context: { unit: OverlapContext, colour_only: true }

learning:
  framing: { masked: true }
  rates: { hold_position_until: 0.5 }
  resolution: { unit: SpectralRamp, start_energy: 0.25, max_shrink: 8, until: 0.5 }
  density:
    rounds: { start: 0.0286, stop: 0.5, max_rounds: 111 }
    growth: { unit: PixelWeightedGrowth, threshold: 0.0002, near_share: 0.23 }
    ration: { start_factor: 10, decay: 0.98, gain: 1, max_growth: 0.2 }
