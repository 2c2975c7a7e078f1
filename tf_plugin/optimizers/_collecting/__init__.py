"""`PosteriorSamples`: collecting a chain's weights, storing them, and predicting with them."""
