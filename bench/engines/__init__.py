"""Times whole models in an engine, with and without moec."""
