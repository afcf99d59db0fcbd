"""Containers, virtual environments and existing interpreters behind one interface, and the workers in them."""
