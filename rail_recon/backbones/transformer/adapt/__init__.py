"""Adapting a network to a railway with a renormalised LoRA."""
