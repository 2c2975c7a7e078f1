"""What `tf-plugin info` says about the forms that the ops take on this machine."""

from tf_plugin._cli.info.forms import check_forms, describe_forms

__all__ = ["check_forms", "describe_forms"]
