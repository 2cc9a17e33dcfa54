"""Two builds side by side: profiles, pairing, baselines and `diff`."""
