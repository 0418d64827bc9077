"""Several models under one config: who they are, that they answer the same rows, and how they rank."""
