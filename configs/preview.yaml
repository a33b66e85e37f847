# A quick look, to check a capture before leaving the site.
version: 1
base: urban-gs

defaults: { detail: 0.5 }

learning:
  effort: { passes: 8, min_steps: 500 }
  harmonics: { rises: [] }
