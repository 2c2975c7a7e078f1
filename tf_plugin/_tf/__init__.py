"""What reaches into TensorFlow and Keras: private names, patches, graphs and models."""
