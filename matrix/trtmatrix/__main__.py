"""Makes ``python -m trtmatrix`` the same as the ``trtmatrix`` command."""

from trtmatrix.cli import main

if __name__ == "__main__":
    main()
