import enum
from dataclasses import dataclass, field, make_dataclass
from typing import Annotated, Literal

import optuna
import pydantic
import pytest

import tunekit
from tests.helpers import interrupt_after, summarize_trials
from tunekit import Tunable
from tunekit.distributions import FloatDistribution, IntDistribution, OrdinalDistribution
from tunekit.samplers import BruteForceSampler, RandomSampler, TPESampler
from tunekit.trial import FixedTrial
from tunekit.utils.nesting import nest_params

type Fraction = Annotated[float, FloatDistribution(0, 1)]


class Size(enum.Enum):
    SMALL = 8
    LARGE = 64


@dataclass
class Adam:
    lr: Annotated[float, FloatDistribution(1e-5, 1, log=True)] = 3e-4
    epsilon: float = 1e-8


@dataclass
class SGD:
    lr: Annotated[float, FloatDistribution(1, 10)] = 2.0
    momentum: Fraction = 0.9


@dataclass(frozen=True)
class Network:
    size: Annotated[Size, Tunable] = Size.LARGE
    widths: Annotated[tuple[int, ...], OrdinalDistribution([(8,), (8, 8)])] = (8,)
    use_bias: Annotated[bool, Tunable] = True


@dataclass
class Config:
    optimizer: Annotated[Adam | SGD, Tunable] = field(default_factory=lambda: Adam(0.01, 1e-3))
    activation: Annotated[Literal["relu", "gelu"], Tunable] = "relu"
    network: Network = field(default_factory=Network)
    epochs: int = 10


def objective(trial):
    config = trial.suggest_config(Config)
    return config.optimizer.lr + config.network.size.value


def test_first_trial_has_defaults_under_dotted_names():
    trial = tunekit.create_study().ask()
    assert trial.suggest_config(Config) == Config()
    assert trial.params == {
        "optimizer": "Adam",
        "optimizer.lr": 0.01,
        "activation": "relu",
        "network.size": "LARGE",
        "network.widths": (8,),
        "network.use_bias": True,
    }


def test_union_is_conditional_and_replays_from_flat_or_nested_params():
    study = tunekit.create_study(sampler=RandomSampler(seed=0))
    classes = set()
    for trial in study.ask_batch(12):
        config = trial.suggest_config(Config)
        is_sgd = isinstance(config.optimizer, SGD)
        classes.add(type(config.optimizer))
        assert ("optimizer.momentum" in trial.params) == is_sgd
        assert (config.optimizer.lr > 1) == is_sgd
        assert study.tell(trial, 0).suggest_config(Config) == config
        assert FixedTrial(trial.params).suggest_config(Config) == config
        assert FixedTrial(nest_params(trial.params)).suggest_config(Config) == config
    assert classes == {Adam, SGD}


def test_resumed_study_equals_uninterrupted_study(path):
    expected = tunekit.create_study(sampler=TPESampler(seed=0))
    expected.optimize(objective, total_trials=15)
    study = tunekit.create_study(storage=path, sampler=TPESampler(seed=0))
    study.optimize(objective, total_trials=12)
    interrupt_after(study, objective, n_trials=1)
    tunekit.load_study(storage=path).optimize(objective, total_trials=15)
    assert summarize_trials(study) == summarize_trials(expected)


def test_local_class_works_in_worker_processes(path):
    @dataclass
    class Local:
        size: Annotated[Size, Tunable]

    study = tunekit.create_study(storage=path, sampler=BruteForceSampler())
    study.optimize(lambda trial: trial.suggest_config(Local).size.value, n_jobs=2)
    assert sorted(trial.value for trial in study.trials) == [8, 64]


def test_branches_may_contain_different_unions_under_one_name():
    first = make_dataclass("First", [("inner", Annotated[Adam | None, Tunable])])
    second = make_dataclass("Second", [("inner", Annotated[SGD | None, Tunable])])
    root = make_dataclass("Root", [("outer", Annotated[first | second, Tunable])])
    trial = FixedTrial({"outer": "First", "outer.inner": "Adam"})
    assert trial.suggest_config(root) == root(first(Adam()))
    trial = FixedTrial({"outer": "Second", "outer.inner": None})
    assert trial.suggest_config(root) == root(second(None))


def test_derived_field_follows_tuned_value():
    @dataclass
    class Schedule:
        lr: Fraction = 0.5
        final_lr: float | None = None

        def __post_init__(self):
            self.final_lr = self.final_lr or self.lr / 2

    root = make_dataclass("Root", [("schedule", Schedule, field(default_factory=Schedule))])
    assert FixedTrial({"schedule.lr": 0.2}).suggest_config(root).schedule.final_lr == 0.1


def test_pydantic_model_is_validated_and_supports_aliases_and_dataclass_fields():
    class Tree(pydantic.BaseModel):
        depth: Annotated[int, IntDistribution(1, 9), pydantic.Field(alias="maxDepth", lt=9)] = 3
        tags: list[str] = []

    class Model(pydantic.BaseModel):
        optimizer: Annotated[Adam | SGD, Tunable]
        tree: Tree = Tree(tags=["a"])
        size: Annotated[Size, OrdinalDistribution(Size)] = Size.SMALL

    model = FixedTrial({"optimizer": "SGD", "tree.depth": 5}).suggest_config(Model)
    assert model == Model(optimizer=SGD(), tree=Tree(maxDepth=5, tags=["a"]))
    with pytest.raises(pydantic.ValidationError):
        FixedTrial({"optimizer": "SGD", "tree.depth": 9}).suggest_config(Model)


@dataclass
class Recursive:
    child: Annotated[Recursive | None, Tunable] = None


@pytest.mark.parametrize(
    ("definition", "expected_message"),
    [
        ((Annotated[float, Tunable],), "'x': Tunable requires a Literal"),
        ((Fraction | None, None), "'x'.*must be outermost"),
        ((Annotated[float, FloatDistribution],), "'x' requires a tunekit distribution"),
        ((Annotated[int, optuna.distributions.IntDistribution(0, 1)],), "tunekit distribution"),
        ((Annotated[Size | Literal["SMALL"], Tunable],), "'x'.*distinct names"),
        ((Fraction, field(init=False)), "'x'.*init=False"),
        ((Fraction, 2.0), "default of 'x': 2.0 is outside"),
        ((int,), "'x' of Invalid needs a default"),
        ((int, 1), "no field to tune"),
        (("Undefined",), "Cannot resolve.*'Undefined'"),
        ((Recursive,), "Recursive contains itself"),
    ],
)
def test_invalid_field_error_names_cause(definition, expected_message):
    cls = make_dataclass("Invalid", [("x", *definition)])
    with pytest.raises((TypeError, ValueError), match=expected_message):
        tunekit.create_study().ask().suggest_config(cls)


def test_instance_is_rejected():
    with pytest.raises(TypeError, match="cls must be a dataclass"):
        FixedTrial({}).suggest_config(Config())
