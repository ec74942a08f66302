"""What every other package uses: settings, errors, files, hashes and the console."""
