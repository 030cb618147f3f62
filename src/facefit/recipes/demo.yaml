# `fast` in miniature, from random weights, so that it needs no download.
crop: {size: 64, scale: 1.2}
augment: {rotate: 0.5, zoom: 0.06, shift: 0.03, loose: 0.06, colour: 0.2, occlude: 0.2, faceless: 0.015}
# timm's smallest ResNet. From scratch, dense convolutions learn far sooner than a MobileNet's.
encoder: {name: test_resnet, pretrained: false, stride: 16}
head: priors
priors: {pool: flatten, width: 128}
pose: {predict: auto, width: 24}
offsets: {kind: light, channels: 16, width: 32, patches: [0.06]}
train:
  steps: 800
  optimizer: muon
  weight_decay: 0.05
  clip: 1.0
  head_weight: 0.02
  backbone: {epochs: 6, lr: 6.0e-3, warmup: 0.1}
  offsets: {epochs: 4, lr: 6.0e-3, warmup: 0.1}
  joint: {epochs: 15, lr: 6.0e-3, warmup: 0.02, decay: linear}
