"""What a process without Python needs from the package."""

from tf_plugin._native.loader import libraries


def library_path() -> str:
    """Finds the library of this package's ops, for a server without Python.

    Such a server loads it first, with `TF_LoadLibrary`. It is one file, which you may copy, and it
    loads only under the minor version of TensorFlow that is installed here.

    Returns:
        The library's absolute path.

    Examples:
        >>> import os
        >>> os.path.isfile(tf_plugin.library_path())
        True
    """
    return libraries.kernels._name
