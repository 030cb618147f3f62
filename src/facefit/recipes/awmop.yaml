# AWMOP as published (Li, Liang, Liu and Hou, 2023). docs/papers.md lists the choices that it leaves open.
crop: {size: 256, scale: auto, square: false, around: box, looks: 1}
augment: {jump: 0.5, occlude: 0.5, flip: 0.5}
encoder: {name: resnet18.tv_in1k, mfp: true}
head: hybrid
hybrid: {offset_weight: 0.1, neighbours: 10}
pose: {predict: true, gamma: label}
offsets: {kind: vgg, width: 256}
train:
  batch: 16
  keep: best
  bfloat16: always
  backbone: {epochs: 60, lr: 1.0e-4, decay: steps, milestones: [0.5, 0.8333], factor: 0.1}
  offsets: {epochs: 120, lr: 5.0e-5, decay: steps, milestones: [0.8333], factor: 0.2}
  joint: {epochs: 10, lr: 1.0e-5}
