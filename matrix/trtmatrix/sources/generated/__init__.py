"""Generated models: those of the operator sweep, and the random graphs of `hunt`.

A *plan* lists the choices that make a graph. Each operator has a *recipe*, which turns choices into a valid node.
"""
