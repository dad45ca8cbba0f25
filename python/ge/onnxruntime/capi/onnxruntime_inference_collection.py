"""Where ONNX Runtime defines these classes, and so where programs' annotations find them."""

from ge.onnxruntime._binding import IOBinding
from ge.onnxruntime._session import InferenceSession
from ge.onnxruntime._value import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
