"""Headers that let sources for older releases of TensorFlow compile unchanged."""

from pathlib import Path

from tf_plugin.extend._cache import cached

# `tensorflow::Status` is now `absl::Status`, which lacks these. They do not change its layout.
_STATUS, _ANCHOR = "absl/status/status.h", b"  void IgnoreError() const;\n"
_OLD_MEMBERS = b"""\
  static Status OK() { return Status(); }
  std::string error_message() const { return std::string(message()); }
"""


def headers_for(include: Path, version: str) -> Path:
    """Returns a folder to search before `include`, which is TensorFlow's."""

    def write(folder: Path) -> None:
        eigen, status = folder / "third_party/eigen3", folder / _STATUS
        eigen.mkdir(parents=True)
        for name in ("Eigen", "unsupported"):
            (eigen / name).symlink_to(include / name)
        status.parent.mkdir(parents=True)
        text = (include / _STATUS).read_bytes()
        status.write_bytes(text.replace(_ANCHOR, _ANCHOR + _OLD_MEMBERS))

    return cached([include, version, _OLD_MEMBERS], ".include", write)
