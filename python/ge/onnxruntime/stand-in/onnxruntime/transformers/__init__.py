"""What optimum imports to run a model. ONNX Runtime's own is used where that is installed."""
