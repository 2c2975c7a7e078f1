"""Writes a library that defines a `c_op` in a process without Python."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tf_plugin import _files
from tf_plugin._native.c_calls import registry
from tf_plugin.extend import _build
from tf_plugin.extend._build import AnyPath
from tf_plugin.extend._functions import Functions


def save(
    name: str,
    functions: Functions,
    entries: Sequence[registry.Entry],
    thread_safe: bool,
    path: AnyPath,
) -> None:
    library = functions.for_another_machine()
    lines = [
        f"static const char op_name[] = {_literal(name.encode())};",
        f"static const int thread_safe = {thread_safe:d};",
        f"static Record records[] = {{{', '.join(map(_record, entries))}}};",
        _copy_of(library)
        if isinstance(library, Path)
        else f"#define LIBRARY_NAME {_literal(os.fsencode(library))}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "op.so")
        Path(folder, "op.h").write_text("\n".join([*lines, ""]))
        _build.compile_in_one_step(Path(__file__).with_name("saved_op.c"), folder, made)
        with made.open("rb") as source, _files.replacing(Path(path)) as target:
            shutil.copyfileobj(source, target)


def _escaped(data: bytes) -> str:
    """Octal escapes, which both C and the assembler read."""
    return "".join(f"\\{byte:03o}" for byte in data)


def _literal(data: bytes) -> str:
    return f'"{_escaped(data)}"'


def _copy_of(library: Path) -> str:
    include = f'.incbin "{_escaped(bytes(library))}"'
    assembly = f".pushsection .rodata\ncopied: {include}\ncopied_end:\n.popsection"
    return (
        f"__asm__({_literal(assembly.encode())});\n"
        '__attribute__((visibility("hidden"))) extern const char copied[], copied_end[];'
    )


def _record(entry: registry.Entry) -> str:
    record = registry.record_of(entry)
    numbers = [str(getattr(record, name)) for name in registry.NUMBERS]
    # Each field of an argument has eight bytes, which are copied as they are.
    words = [x for each in record.arguments[: record.argument_count] for x in _words(bytes(each))]
    arguments = f"(const uint64_t[]){{{', '.join(words)}}}"
    fields = _literal(record.pattern), _literal(record.symbol), "NULL", *numbers, arguments
    return f"{{{', '.join(fields)}}}"


def _words(data: bytes) -> list[str]:
    return [f"{word:#x}" for word in memoryview(data).cast("Q")]
