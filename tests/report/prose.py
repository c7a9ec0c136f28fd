"""Prose as a snapshot holds it: its words, without the numbers that another machine would move."""

import re

_NUMBER = re.compile(r"(?<![\w@.-])[+−]?\d+(?:[.,]\d+)*(?!\w)")  # but not that of F1, R@10 or 8k


def without_numbers(text):
    text = re.sub("-{3,}", "---", _NUMBER.sub("N", text))  # a table's rules and padding follow its numbers
    return re.sub(" {2,}", " ", text).strip()
