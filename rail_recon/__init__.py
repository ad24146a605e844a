"""Survey a railway with one cab camera."""
