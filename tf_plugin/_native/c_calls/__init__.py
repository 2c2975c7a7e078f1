"""Calls of plain C functions, as element-wise backends and `c_op` both make them."""
