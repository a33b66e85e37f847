# Paper B at full length, with its settings for Mill 19 and UrbanScene3D.
# Its other data sets take fewer rounds: 42 for MatrixCity and 34 for Pix4D.
version: 1
base: urban-gs-scheduled

defaults: { downscale: 4 }

learning:
  effort: { passes: 1, min_steps: 35000, splats_per_pixel: 10 }
  holes: null
  framing: null
  seeding: { opacity: 0.1, radius: 1, max_angle: 100 }
  background: { randomness: 0 }
  rates: { log_scale: 0.005, rotation: 0.001, colour: 0.0025 }
  harmonics: { rises: [0.028571, 0.057143, 0.085714] }
  density:
    rounds: { start: 0.028571, stop: 0.5, min_rounds: 111, max_rounds: 111 }
    reset: { times: [0.085714, 0.171428, 0.257142, 0.342857, 0.428571], opacity: 0.01, rest_passes: 0 }
