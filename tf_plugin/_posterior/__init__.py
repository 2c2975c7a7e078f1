"""What `bayes` and `PosteriorSamples` share: everything between stored draws and a prediction."""
