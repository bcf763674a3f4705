"""States an engine's routed experts, given as torch tensors, as a layer."""
