"""What turns a network into a backbone. Nothing here needs torch or knows which network it drives."""
