"""The rules that turn scored runs into a verdict. Pure functions."""
