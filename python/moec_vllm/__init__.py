"""Runs vLLM's routed experts, if MOE_VLLM is set.

Any vLLM imports this, so it lies outside `moec`, which hooks transformers.
"""

import importlib
import logging
import os

__all__ = ["register"]

VERSIONS = ("0.36",)

LOG = logging.getLogger("vllm.moec")


def mode() -> str:
    value = os.environ.get("MOE_VLLM") or "0"
    if value not in ("0", "1", "always"):
        raise ValueError(f"MOE_VLLM must be 0, 1 or always, but is {value!r}")
    return value


def register() -> None:
    """vLLM calls this in each of its processes."""
    if mode() == "0":
        return
    version = importlib.import_module("vllm").__version__
    if ".".join(version.split(".")[:2]) in VERSIONS:
        importlib.import_module("._layer", __name__)
    else:
        LOG.warning(
            "moec leaves every layer to vLLM, because it knows vLLM %s and this is %s",
            " and ".join(VERSIONS),
            version,
        )
