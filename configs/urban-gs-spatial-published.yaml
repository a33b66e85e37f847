# Paper A at full length, with its settings for Mill 19 and UrbanScene3D. MatrixCity takes --downscale 1.
version: 1
base: urban-gs-spatial

defaults: { downscale: 4, blocks: 8 }

learning:
  effort: { passes: 1, min_steps: 60000, splats_per_pixel: 10 }
  harmonics: { rises: [0.016667, 0.033333, 0.05] }
  supervision:
    every: 1
    losses:
      - { unit: PearsonDepth, weight: 1, decay: 0.01 }
  density:
    rounds: { start: 0.166666, stop: 0.666666, min_rounds: 151, max_rounds: 151 }
    growth: { threshold: 0.0002 }
    thinning:
      times: [0.2, 0.266666, 0.333333, 0.4, 0.466666, 0.533333, 0.6]
      ratio: 0.2
