"""Running a trained model, on NumPy, OpenCV and ONNX Runtime alone."""
