# Paper A at full length, with its settings for Mill 19 and UrbanScene3D. MatrixCity takes --downscale 1.
version: 1
base: urban-gs-spatial

defaults: { downscale: 4, blocks: 8 }

learning:
  effort: { passes: 1, min_steps: 60000, splats_per_pixel: 10 }
  holes: null
  framing: null
  limits: null
  seeding: { opacity: 0.1, radius: 1, max_angle: 100 }
  background: { randomness: 0 }
  rates: { log_scale: 0.005, rotation: 0.001, colour: 0.0025 }
  harmonics: { rises: [0.016667, 0.033333, 0.05] }
  supervision: { every: 1 }
  density:
    rounds: { start: 0.166666, stop: 0.666666, min_rounds: 151, max_rounds: 151 }
    thinning:
      times: [0.2, 0.266666, 0.333333, 0.4, 0.466666, 0.533333, 0.6]
      ratio: 0.2
