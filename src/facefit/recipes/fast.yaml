# The default: under 5 MB, trained in minutes on a laptop.
crop: {size: 112, scale: 1.2}
augment:
  rotate: 0.6
  rotate_degrees: 15
  zoom: 0.045
  shift: 0.022
  stretch: 0.04
  loose: 0.06
  blur: 0.2
  grey: 0.15
  colour: 0.25
  occlude: 0.4
  occluder_texture: 0.5
  faceless: 0.015
encoder: {name: mobilenetv2_100.ra_in1k, stride: 16, plain_relu: true, frozen: 4}
head: priors
priors: {pool: flatten, width: 96}
pose: {predict: auto, width: 24}
offsets:
  kind: light
  upsample: bilinear
  linear_features: true
  context: true
  point_filters: 8
  early_weight: 0.5
train:
  optimizer: muon
  weight_decay: 0.05
  clip: 1.0
  head_weight: 0.008
  repeat_rare: 3
  min_steps: 800
  max_steps: 100000
  backbone: {epochs: 5, lr: 3.0e-3, warmup: 0.1}
  offsets: {epochs: 4, lr: 3.0e-3, warmup: 0.1}
  joint: {epochs: 39, lr: 3.0e-3, warmup: 0.02, decay: linear}
