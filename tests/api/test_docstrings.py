"""The public API has numpydoc docstrings that match its signatures."""

import inspect
import re

import pytest

import sigmeta


def list_public_methods():
    """Return a test parameter for each distinct public method that sigmeta defines."""
    methods = {
        method.__qualname__: method
        for name in sigmeta.__all__
        if inspect.isclass(exported := getattr(sigmeta, name))
        for method_name, method in inspect.getmembers(exported, inspect.isfunction)
        if not method_name.startswith("_") and method.__module__.startswith("sigmeta.")
    }
    return [pytest.param(method, id=name) for name, method in sorted(methods.items())]


def parse_parameter_names(docstring):
    """Return the names of the entries in the Parameters section of `docstring`."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", docstring, re.M | re.S)
    entries = re.findall(r"^([*\w][*\w, ]*?)(?: :.*)?$", section[1] if section else "", re.M)
    return {name.strip("* ") for entry in entries for name in entry.split(",")}


def assert_parameters_documented(definition, docstring):
    assert docstring, f"{definition.__qualname__} has no docstring"
    assert not re.search(r"^\$\w+$", docstring, re.M), "the definition lacks @fill_docstring"
    expected = set(inspect.signature(definition).parameters) - {"self"}
    assert parse_parameter_names(docstring) == expected


@pytest.mark.parametrize("name", sigmeta.__all__)
def test_exported_name_documents_each_parameter(name):
    definition = getattr(sigmeta, name)
    # `inspect.getdoc` would accept the docstring of a base class.
    assert_parameters_documented(definition, inspect.cleandoc(definition.__doc__ or ""))


@pytest.mark.parametrize("method", list_public_methods())
def test_public_method_documents_each_parameter(method):
    assert_parameters_documented(method, inspect.getdoc(method))
