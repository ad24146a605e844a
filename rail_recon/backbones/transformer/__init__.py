"""The two networks, LingBot-Map and LongStream. Only this package imports torch, and only in the modules that need it."""
