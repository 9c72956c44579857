"""The image that pipeline steps run in."""
