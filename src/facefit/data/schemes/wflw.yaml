# The 98 points of WFLW.
# Indices are 0-based. Left and right are as seen in the picture.
name: wflw
points: 98
mirror: [[0, 32], [1, 31], [2, 30], [3, 29], [4, 28], [5, 27], [6, 26], [7, 25], [8, 24], [9, 23], [10, 22],
  [11, 21], [12, 20], [13, 19], [14, 18], [15, 17], [33, 46], [34, 45], [35, 44], [36, 43], [37, 42],
  [38, 50], [39, 49], [40, 48], [41, 47], [55, 59], [56, 58], [60, 72], [61, 71], [62, 70], [63, 69],
  [64, 68], [65, 75], [66, 74], [67, 73], [76, 82], [77, 81], [78, 80], [83, 87], [84, 86], [88, 92],
  [89, 91], [93, 95], [96, 97]]
interocular: [60, 72]
interpupil: [96, 97]
parts:
  contour: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, 32]
  left_brow: [33, 34, 35, 36, 37, 38, 39, 40, 41]
  right_brow: [42, 43, 44, 45, 46, 47, 48, 49, 50]
  nose: [51, 52, 53, 54, 55, 56, 57, 58, 59]
  left_eye: [60, 61, 62, 63, 64, 65, 66, 67, 96]
  right_eye: [68, 69, 70, 71, 72, 73, 74, 75, 97]
  mouth: [76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94, 95]
pose:
  left_eye_outer: 60
  right_eye_outer: 72
  left_eye_inner: 64
  right_eye_inner: 68
  left_eye_centre: 96
  right_eye_centre: 97
  left_brow_outer: 33
  right_brow_outer: 46
  left_brow_inner: 37
  right_brow_inner: 42
  left_nose_wing: 55
  right_nose_wing: 59
  left_mouth: 76
  right_mouth: 82
  left_jaw_top: 0
  right_jaw_top: 32
  nose_bridge: 51
  nose_tip: 54
  nose_base: 57
  upper_lip: 79
  chin: 16
