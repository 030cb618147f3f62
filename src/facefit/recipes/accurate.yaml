# For when error matters more than time: a larger encoder and crop, and a deeper offset network.
crop: {size: 128, scale: 1.2}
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
  occlude: 0.5
  occluder_texture: 0.5
  faceless: 0.015
encoder: {name: resnet18.tv_in1k, stride: 16, frozen: 1}
head: priors
priors: {pool: flatten, width: 192}
pose: {predict: auto, width: 32}
offsets:
  kind: light
  channels: 48
  width: 96
  layers: 2
  upsample: bilinear
  linear_features: true
  context: true
  point_weights: true
  early_weight: 0.5
train:
  optimizer: muon
  weight_decay: 0.1
  clip: 1.0
  head_weight: 0.008
  bfloat16: always
  repeat_rare: 3
  min_steps: 3000
  max_steps: 200000
  backbone: {epochs: 5, lr: 2.0e-3, warmup: 0.1}
  offsets: {epochs: 4, lr: 2.0e-3, warmup: 0.1}
  joint: {epochs: 47, lr: 2.0e-3, warmup: 0.02, decay: linear}
export: {mirror_average: true}
