# splatfacto with its schedules at their usual steps, however short the run.
version: 1
base: splatfacto

learning:
  effort: { horizon: 30000 }
  density:
    rounds: { min_rounds: 144 }
