"""The chains: their plan, start, dynamics and tuning, and their directory."""
