"""A MkDocs hook that adds the reference, the pages beside the README, and linked source files."""

import os
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BESIDE_THE_README = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "CHANGELOG.md",
    ROOT / "CONTRIBUTING.md": "CONTRIBUTING.md",
}
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
LANGUAGES = {".py": "python", ".c": "c", ".cc": "cpp", ".h": "cpp"}


def on_files(files: Files, config: Any) -> Files:
    pages = {uri: path.read_text() for path, uri in BESIDE_THE_README.items()}
    for page in [*BESIDE_THE_README, *DOCS.glob("*.md")]:
        for link in LINK.findall(page.read_text()):
            target = (page.parent / link).resolve()
            if _uri_of(target).startswith("source/") and target.is_file():
                pages[_uri_of(target)] = _source_page(target)
    package: Any = griffe.load("tf_plugin", search_paths=[ROOT], allow_inspection=False)
    areas = [package[name] for name in package.exports if _is_module(package, name)]
    for module in (package, *(area for area in areas if area.name != "raw_ops")):
        pages[f"reference/{module.name}.md"] = _reference_page(module, module is not package)
    for uri, content in pages.items():
        files.append(File.generated(config, uri, content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for a clone. This points them at the site's pages."""
    uri = page.file.src_uri
    if "/" in uri:
        return markdown
    folder = ROOT if uri in BESIDE_THE_README.values() else DOCS
    return LINK.sub(lambda link: _uri_of((folder / link[0]).resolve()), markdown)


def on_page_content(html: str, page: Any, **_: Any) -> str:
    """Docstrings name a guide by its path. This makes a link of it."""
    if not page.file.src_uri.startswith("reference/"):
        return html
    return re.sub(r"\bdocs/([\w-]+)\.md", r'<a href="../\1.html">\g<0></a>', html)


def _uri_of(path: Path) -> str:
    if path.is_relative_to(DOCS) and path.suffix != ".py":
        return os.path.relpath(path, DOCS)
    return BESIDE_THE_README.get(path) or f"source/{os.path.relpath(path, ROOT)}.md"


def _source_page(path: Path) -> str:
    language = LANGUAGES.get(path.suffix, "text")
    return f"# `{path.relative_to(ROOT)}`\n\n````{language}\n{path.read_text()}````\n"


def _is_module(module: Any, name: str) -> bool:
    return module[name].kind is griffe.Kind.MODULE


def _reference_page(module: Any, with_submodules: bool) -> str:
    lines = [f"# {module.path}", module.docstring.value]
    for name in module.exports:
        if not _is_module(module, name):
            lines.append(f"::: {module.path}.{name}")
        elif with_submodules:
            lines += [f"::: {module.path}.{name}.{inner}" for inner in module[name].exports]
    return "\n\n".join(lines)
