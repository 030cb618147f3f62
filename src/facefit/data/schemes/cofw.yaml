# The 29 points of COFW.
# Indices are 0-based. Left and right are as seen in the picture.
name: cofw
points: 29
mirror: [[0, 1], [2, 3], [4, 6], [5, 7], [8, 9], [10, 11], [12, 14], [13, 15], [16, 17], [18, 19], [22, 23]]
interocular: [8, 9]
interpupil: [16, 17]
parts:
  left_brow: [0, 2, 4, 5]
  right_brow: [1, 3, 6, 7]
  left_eye: [8, 10, 12, 13, 16]
  right_eye: [9, 11, 14, 15, 17]
  nose: [18, 19, 20, 21]
  mouth: [22, 23, 24, 25, 26, 27]
  chin: [28]
pose:
  left_eye_outer: 8
  right_eye_outer: 9
  left_eye_inner: 10
  right_eye_inner: 11
  left_eye_centre: 16
  right_eye_centre: 17
  left_brow_outer: 0
  right_brow_outer: 1
  left_brow_inner: 2
  right_brow_inner: 3
  left_nose_wing: 18
  right_nose_wing: 19
  left_mouth: 22
  right_mouth: 23
  nose_tip: 20
  nose_base: 21
  upper_lip: 24
  chin: 28
