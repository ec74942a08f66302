# The recipe, untouched.
name: paper
