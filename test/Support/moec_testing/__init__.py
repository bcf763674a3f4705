"""Random models and tool runners for moec's tests and benchmarks. Needs only numpy."""
