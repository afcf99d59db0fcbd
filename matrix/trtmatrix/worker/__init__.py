"""The program that runs inside an environment under test.

It is valid Python 3.6, needs only the standard library and numpy, and imports nothing from the rest of trtmatrix, so it
runs in any NGC image as it is. `boot.py` loads it under another name, and so does a reproducer, which is why its
imports are relative.
"""
