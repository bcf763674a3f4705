"""Compiles Mixture-of-Experts layers, and runs them on numpy and torch arrays.

>>> artifact = moec.compile("model.gguf")
>>> layer = artifact.bind("model.gguf", layer=3)
>>> y = layer(x)
"""

from ._artifact import Artifact, load
from ._compiler import compile
from ._import_hook import import_after as _import_after
from ._layer import Layer
from ._native import Error, ExpertCacheInfo, TensorInfo

__all__ = [
    "Artifact",
    "Error",
    "ExpertCacheInfo",
    "Layer",
    "TensorInfo",
    "compile",
    "load",
]

_import_after("transformers.integrations.moe", "moec.transformers")
_import_after("transformers.modeling_utils", "moec.transformers._models")
