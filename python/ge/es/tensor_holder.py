"""Where GE keeps TensorHolder. It is defined with its builder, since each refers to the other."""

from ge.es.graph_builder import TensorHolder

__all__ = ["TensorHolder"]
