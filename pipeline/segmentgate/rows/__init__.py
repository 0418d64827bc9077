"""Rows on their way to a sink: selected, joined and put in roles. The only readers of rows."""
