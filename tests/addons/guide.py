"""Prints the table of names in docs/migration.md."""

from tf_plugin import addons
from tf_plugin.addons._homes import REPLACEMENTS


def table():
    lines = ["| In `tfa` | Names | Home |", "|---|---|---|"]
    for module, replaced in REPLACEMENTS.items():
        if module in addons.__all__:
            lines.append(_line(module, " ".join(getattr(addons, module).__all__), "**Here**"))
        for row, use in replaced.items():
            lines.append(_line(module, row, f"Use {use}" if use else "None"))
    return "\n".join(lines)


def _line(module, names, home):
    return f"| `{module}` | {', '.join(f'`{name}`' for name in names.split())} | {home} |"


if __name__ == "__main__":
    print(table())
