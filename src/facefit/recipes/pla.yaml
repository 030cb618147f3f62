# PLA as published (Li et al.). docs/papers.md lists the choices that the paper leaves open.
crop: {size: 256, scale: 1.2, around: box, looks: 1}
augment: {rotate: 0.5, zoom: 0.06, shift: 0.03, blur: 0.3}
encoder: {name: mobilenetv2_100.ra_in1k}
head: priors
priors: {top: 3, nearest_boost: 2, theta: 2, reg_weight: 2, ohem_points: 30}
train:
  steps: 100000
  batch: 32
  keep: best
  backbone: {epochs: 1, lr: 1.0e-3}
