import csv
import io


def lines(dgbench, *arguments):
    return list(csv.DictReader(io.StringIO(dgbench.ok("report", "format=csv", *arguments).out)))


def markdown(dgbench, *arguments):
    """With the ids, unless other names are given."""
    return dgbench.ok("report", "format=markdown", "names=raw", *arguments).out


def add_row(add, scores, seed=0, **changes):
    for target, score in zip("abc", scores, strict=True):
        add(target, score, seed, **changes)
