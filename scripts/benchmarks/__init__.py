"""The measurements of scripts/bench, which installs what they need and names it in the environment."""
