"""Turns an optimizer's own `update_step` into regions that one native op runs in place."""
