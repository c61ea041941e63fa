"""The localization networks, their pseudo-labels and their losses."""
