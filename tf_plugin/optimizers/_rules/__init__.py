"""The optimizers of the retired tensorflow-addons, as ordinary Keras optimizers that are fused."""
