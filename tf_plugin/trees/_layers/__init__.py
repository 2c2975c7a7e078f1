"""The Keras layers over trees, and the ops under them."""
