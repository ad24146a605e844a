"""The two networks, LingBot-Map and LongStream. Only this package imports torch."""
