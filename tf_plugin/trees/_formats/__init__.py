"""The file formats, and reading and writing them."""
