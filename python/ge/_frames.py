"""Tells our stack frames from the user's."""

import os

# What the file name of each of ours starts with.
OUR_FILES = (os.path.dirname(__file__) + os.sep, "<frozen importlib", "<ge.es ")
