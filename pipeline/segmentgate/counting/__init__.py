"""Additive counts, and the engines that produce them: the only readers of rows."""
