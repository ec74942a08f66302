import csv
import io


def lines(dgbench, *arguments):
    return list(csv.DictReader(io.StringIO(dgbench.ok("report", "format=csv", *arguments).out)))
