"""`python -m dgbench.data`: list, check, import and download datasets."""

from dgbench.cli.commands.data import main

if __name__ == "__main__":
    main()
