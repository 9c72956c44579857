"""Find the files that a build reads, and its settings from kernels.toml."""
