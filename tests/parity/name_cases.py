"""Lists the public names of a package's modules; see both.py."""

import inspect


def public_names(tfa):
    modules = {name: x for name, x in vars(tfa).items() if inspect.ismodule(x) and name[0] != "_"}
    return [
        f"{module}.{name}"
        for module, contents in modules.items()
        if module not in ("register", "types")  # These also show what they import.
        for name, value in vars(contents).items()
        if name[0] != "_" and not inspect.ismodule(value)
    ]


CASES = {"public names": public_names}
