"""Load a new library in a child process, and check its registrations, examples and gradients."""
