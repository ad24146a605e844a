"""The backbone that needs no GPU: feature tracks, bundle adjustment and depth from motion."""
