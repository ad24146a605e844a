"""A short synthetic ride with one planted intrusion, for `rail-recon demo` and the tests."""

from pathlib import Path

VIDEO, CAMERA, TRUTH = (Path(__file__).with_name(name) for name in ("ride.mp4", "camera.yaml", "truth.tum"))
