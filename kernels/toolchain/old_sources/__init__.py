"""Adapt C++ written for an older TensorFlow, in a copy: moved headers and renamed types."""
