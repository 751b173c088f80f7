"""Three well-known tutorial architectures built on torch's own layers: the benchmark baselines."""
