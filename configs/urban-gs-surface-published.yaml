# Paper C at full length. It gives no step counts, so both stages take the 30,000 of 3DGS.
version: 1
base: urban-gs-surface

defaults: { downscale: 4 }

coarse:
  step_share: 1
  learning:
    rates: { log_scale: 0.005 }

learning:
  effort: { passes: 1, min_steps: 30000, splats_per_pixel: 10 }
  holes: null
  framing: null
  seeding: { opacity: 0.1, radius: 1, max_angle: 100 }
  background: { randomness: 0 }
  rates: { log_scale: 0.004, rotation: 0.001, colour: 0.0025 }
  harmonics: { rises: [0.1, 0.2, 0.3] }
  supervision: { every: 1 }
  density:
    rounds: { start: 0.016666, stop: 0.5, min_rounds: 146, max_rounds: 146 }
    thinning: { ratio: 0.15 }
    reset: { times: [0.1, 0.2, 0.3, 0.4], opacity: 0.01, rest_passes: 0 }
