"""From YAML, mappings and flags to frozen, validated models."""
