"""`python -m dgbench.data`: list, check, import and download datasets."""

from dgbench.cli.data_command import main

if __name__ == "__main__":
    main()
