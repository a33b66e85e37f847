# 3dgs for runs of a few thousand steps, in which its small faint seeds and slow rates would not get far.
version: 1
base: 3dgs

learning:
  holes: { cell_pixels: 10, rim_cells: 4 }
  framing: { masked: false }
  seeding: { opacity: 0.5, radius: 0.6, max_angle: 0.1 }
  background: { randomness: 1 }
  rates: { log_scale: 0.01, rotation: 0.003, colour: 0.005 }
  harmonics: { rises: [0.1] }
