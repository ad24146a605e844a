"""After the run: ray-field refinement, loops, and the COLMAP export."""
