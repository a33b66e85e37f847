# Paper B at full length, with its settings for Mill 19 and UrbanScene3D.
# Its other data sets take fewer rounds: 42 for MatrixCity and 34 for Pix4D.
version: 1
base: urban-gs-scheduled

defaults: { downscale: 4 }

planning:
  context: { unit: OverlapContext, colour_only: true }

learning:
  effort: { passes: 1, min_steps: 35000, splats_per_pixel: 10 }
  harmonics: { rises: [0.028571, 0.057143, 0.085714] }
  density:
    rounds: { start: 0.028571, stop: 0.5, min_rounds: 111, max_rounds: 111 }
    ration: { start_factor: 10, decay: 0.98, gain: 1, max_growth: 0.2 }
    reset: { times: [0.085714, 0.171428, 0.257142, 0.342857, 0.428571], opacity: 0.01, rest_passes: 0 }
