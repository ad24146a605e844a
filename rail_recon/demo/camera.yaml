image_width: 960
image_height: 540
camera_name: demo
camera_matrix:
  rows: 3
  cols: 3
  data: [768.161, 0.0, 485.8, 0.0, 768.161, 265.4, 0.0, 0.0, 1.0]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0.0, 0.0, 0.0, 0.0, 0.0]
rectification_matrix:
  rows: 3
  cols: 3
  data: [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
projection_matrix:
  rows: 3
  cols: 4
  data: [768.161, 0.0, 485.8, 0.0, 0.0, 768.161, 265.4, 0.0, 0.0, 0.0, 1.0, 0.0]
