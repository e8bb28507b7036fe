#!/bin/sh
# hone:placeholder. No agent sees this file. A script does exact or repeated work that a model would get wrong.
# Write one as scripts/NAME, and say in tools.md when to run it.
