"""The measurements of scripts/bench-search, which installs what they need and names it in the environment."""
