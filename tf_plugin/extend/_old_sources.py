"""Headers that let sources for older releases of TensorFlow compile unchanged."""

from pathlib import Path

from tf_plugin.extend import _build

# `tensorflow::Status` is now `absl::Status`, which lacks these. They do not change its layout.
_ANCHOR = "  void IgnoreError() const;\n"
_OLD_MEMBERS = """\
  static Status OK() { return Status(); }
  std::string error_message() const { return std::string(message()); }
"""


def headers_for(include: Path, version: str) -> Path:
    """Returns a folder to search before `include`, which is TensorFlow's."""
    key = _build.digest(include, version, _OLD_MEMBERS)
    folder = _build.cache_folder() / f"{key}.include"
    if folder.exists():
        return folder
    with _build.workshop(key) as scratch:
        if not folder.exists():
            eigen, status = scratch / "new/third_party/eigen3", Path("absl/status/status.h")
            eigen.mkdir(parents=True)
            for name in ("Eigen", "unsupported"):
                (eigen / name).symlink_to(include / name)
            text = (include / status).read_text(encoding="utf-8")
            copy = scratch / "new" / status
            copy.parent.mkdir(parents=True)
            copy.write_text(text.replace(_ANCHOR, _ANCHOR + _OLD_MEMBERS), encoding="utf-8")
            (scratch / "new").rename(folder)
    return folder
