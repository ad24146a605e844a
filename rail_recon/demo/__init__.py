"""A short synthetic ride with one planted intrusion, for `rail-recon demo` and the tests."""
