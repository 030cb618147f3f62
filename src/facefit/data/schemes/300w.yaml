# The 68 points of 300W (iBUG).
# Indices are 0-based. Left and right are as seen in the picture.
name: 300w
points: 68
mirror: [[0, 16], [1, 15], [2, 14], [3, 13], [4, 12], [5, 11], [6, 10], [7, 9], [17, 26], [18, 25],
  [19, 24], [20, 23], [21, 22], [31, 35], [32, 34], [36, 45], [37, 44], [38, 43], [39, 42], [40, 47],
  [41, 46], [48, 54], [49, 53], [50, 52], [55, 59], [56, 58], [60, 64], [61, 63], [65, 67]]
interocular: [36, 45]
interpupil: [[36, 37, 38, 39, 40, 41], [42, 43, 44, 45, 46, 47]]
parts:
  contour: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
  left_brow: [17, 18, 19, 20, 21]
  right_brow: [22, 23, 24, 25, 26]
  nose: [27, 28, 29, 30, 31, 32, 33, 34, 35]
  left_eye: [36, 37, 38, 39, 40, 41]
  right_eye: [42, 43, 44, 45, 46, 47]
  mouth: [48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67]
pose:
  left_eye_outer: 36
  right_eye_outer: 45
  left_eye_inner: 39
  right_eye_inner: 42
  left_brow_outer: 17
  right_brow_outer: 26
  left_brow_inner: 21
  right_brow_inner: 22
  left_nose_wing: 31
  right_nose_wing: 35
  left_mouth: 48
  right_mouth: 54
  left_jaw_top: 0
  right_jaw_top: 16
  nose_bridge: 27
  nose_tip: 30
  nose_base: 33
  upper_lip: 51
  chin: 8
