"""The session that ais_bench stands on, over `acl`.

session = InferenceSession("model.om", 0, session_options())
(scores,) = session.run([output.name for output in session.get_outputs()], [Tensor(array)])
"""

from aclruntime._model import TensorDesc
from aclruntime._session import InferenceSession, MemorySummary, Summary, session_options
from aclruntime._tensor import BaseTensor, Tensor, dtype

__all__ = [
    "BaseTensor",
    "InferenceSession",
    "MemorySummary",
    "Summary",
    "Tensor",
    "TensorDesc",
    "dtype",
    "session_options",
]

tensor_desc = TensorDesc
globals().update(dtype.__members__)
