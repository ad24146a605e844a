"""The motion-aware context policy: which frames a backbone keeps, and how many it looks at."""
