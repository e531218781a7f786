"""Every public object has a complete docstring, and docstring examples pass."""

import doctest
import functools
import inspect
import re
from pathlib import Path

import pytest

import tunekit
from tunekit import visualization

REFERENCE = (Path(__file__).parents[2] / "docs/reference.md").read_text()
#: Sampler and pruner methods are documented once, on their base classes.
INTERFACES = (tunekit.samplers.BaseSampler, tunekit.pruners.BasePruner)


def collect_public_objects():
    objects = {name: getattr(visualization, name) for name in visualization.__all__}
    for module_name, names in re.findall(r"^\| `(tunekit[.\w]*)` \|(.*)", REFERENCE, re.M):
        module = functools.reduce(getattr, module_name.split(".")[1:], tunekit)
        objects |= {name: getattr(module, name) for name in re.findall(r"`(\w+)`", names)}
    objects = {name: value for name, value in objects.items() if callable(value)}
    for cls in (tunekit.Study, tunekit.Trial, *INTERFACES):
        names = (name for name in dir(cls) if not name.startswith("_"))
        objects |= {f"{cls.__name__}.{name}": getattr(cls, name) for name in names}
    for cls in (tunekit.sklearn.SearchCV, tunekit.sklearn.HalvingSearchCV):
        objects[f"{cls.__name__}.fit"] = cls.fit
    return {
        name: value
        for name, value in objects.items()
        if callable(value) or isinstance(value, property)
    }


PUBLIC_OBJECTS = collect_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_documents_arguments_and_return_value(name):
    public_object = PUBLIC_OBJECTS[name]
    docstring = inspect.getdoc(public_object)
    assert docstring
    is_exception_or_enum = inspect.isclass(public_object) and issubclass(
        public_object, BaseException | int
    )
    if (
        isinstance(public_object, property)
        or is_exception_or_enum
        or public_object is tunekit.Study
    ):
        return
    if public_object is tunekit.Trial:  # Users never construct `Study` or `Trial` directly.
        return
    signature = inspect.signature(public_object)
    documented_names = re.findall(r"^\s+\*{0,2}(\w+): \S", docstring, re.M)
    assert [
        parameter
        for parameter in signature.parameters
        if parameter not in ("self", *documented_names) and parameter[0] != "_"
    ] == []
    if not inspect.isclass(public_object) and signature.return_annotation not in (None, "None"):
        assert "Returns:" in docstring


@pytest.mark.parametrize(
    "name", [name for name, value in PUBLIC_OBJECTS.items() if ">>>" in (value.__doc__ or "")]
)
def test_docstring_example_passes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC_OBJECTS[name].__doc__, {}, name, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed
