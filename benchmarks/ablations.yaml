# Each trial is a shipped recipe with some slots changed. It trains two blocks of --steps steps,
# unless `blocks: 1`, which trains one of twice that. `priors: true` gives the town its true depth, made noisy.
baseline: { base: splatfacto, blocks: 1 }
baseline, seed 1: { base: splatfacto, blocks: 1, seed: 1 }
baseline, seed 2: { base: splatfacto, blocks: 1, seed: 2 }
baseline, stock schedules: { base: splatfacto-stock, blocks: 1 }

default: { base: urban-gs }
default, no extra seeds: { base: urban-gs, learning: { holes: null } }
default, whole photos: { base: urban-gs, learning: { framing: null } }
default, no doubt: { base: urban-gs, learning: { density: { growth: { doubt: 0, threshold: 1.8 } } } }
default, no thinning: { base: urban-gs, learning: { density: { thinning: null } } }
default, coarse to fine:
  base: urban-gs
  learning: { resolution: { unit: CosineRamp, start_scale: 0.4, until: 0.5 } }
default, from a coarse model:
  base: urban-gs
  coarse: { step_share: 0.5, learning: { resolution: { unit: Halvings, doublings: [1] } } }

A: { base: urban-gs-spatial }
A, no quota: { base: urban-gs-spatial, planning: { views: { quota: null } } }
A, own cameras only: { base: urban-gs-spatial, planning: { views: { min_cover: 1 } } }
A, no distance weight:
  base: urban-gs-spatial
  learning: { density: { growth: &plain { unit: MeanGradientGrowth, threshold: 0.0002, absolute: false } } }
A, no coarse to fine: { base: urban-gs-spatial, learning: { resolution: null } }
A, no thinning: { base: urban-gs-spatial, learning: { density: { thinning: null } } }
A, thinning by opacity:
  base: urban-gs-spatial
  learning: { density: { thinning: { unit: OpacityThinning, times: [0.4, 0.85], ratio: 0.12 } } }
A, thinning 0.2: { base: urban-gs-spatial, learning: { density: { thinning: { ratio: 0.2 } } } }
A, thinning 0.4: { base: urban-gs-spatial, learning: { density: { thinning: { ratio: 0.4 } } } }
A, no depth loss: { base: urban-gs-spatial, learning: { supervision: null } }
A, depth weight 0.1:
  base: urban-gs-spatial
  learning: { supervision: { losses: [{ unit: PearsonDepth, weight: 0.1, decay: 0.01 }] } }

B: { base: urban-gs-scheduled }
B, one block: { base: urban-gs-scheduled, blocks: 1 }
B, no context: { base: urban-gs-scheduled, planning: { partition: { overlap: 0 }, context: { unit: OverlapContext, colour_only: true } } }
B, whole photos: { base: urban-gs-scheduled, learning: { framing: null } }
B, no pixel weight: { base: urban-gs-scheduled, learning: { density: { growth: *plain } } }
B, no schedules: { base: urban-gs-scheduled, learning: { resolution: null, density: { ration: null } } }

C: { base: urban-gs-surface }
C, no thinning:
  base: urban-gs-surface
  coarse: { learning: { density: { thinning: null } } }
  learning: { density: { thinning: null } }
C, thinning by opacity:
  base: urban-gs-surface
  learning: { density: { thinning: { unit: OpacityThinning, times: [0.3, 0.52, 0.8], ratio: 0.09 } } }
C, own cameras only: { base: urban-gs-surface, planning: { views: { min_loss: 1 } } }
C, no geometry losses: { base: urban-gs-surface, learning: { supervision: null, flattening: null } }
C, noisy true depth: { base: urban-gs-surface, priors: true }
