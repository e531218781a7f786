"""Benchmark problem suites. Every objective is minimised."""

from dataclasses import replace

from benchmarks.problems import objectives_and_constraints
from benchmarks.problems.problem import Problem
from benchmarks.problems.recorded import (
    create_lcbench_epoch_problem,
    create_lcbench_problem,
    create_table_problem,
    create_xgboost_problem,
)
from benchmarks.problems.synthetic import add_noise, create_bbob_problem, create_deceptive_problem
from benchmarks.problems.training import build_lightgbm, build_svm, create_training_problem

_TABLES = [
    ("hpolib", "protein_structure"),
    ("hpolib", "naval_propulsion"),
    ("hpobench_nn", "credit_g"),
    ("hpobench_nn", "phoneme"),
    ("hpobench_nn", "vehicle"),
    ("nasbench201", "cifar100"),
]
_OTHER_TABLES = [
    ("hpolib", "parkinsons_telemonitoring"),
    ("hpolib", "slice_localization"),
    *(("hpobench_nn", t) for t in ("australian", "blood_transfusion", "car", "kc1", "segment")),
    ("nasbench201", "cifar10"),
    ("nasbench201", "imagenet"),
]
# Many other tasks are excluded: the surrogates predict impossible scores near their bounds.
_LCBENCH_TASKS = ["3945", "167152", "167168", "189905"]
_OTHER_LCBENCH_TASKS = ["167185", "168330", "189906", "167190"]


def _create_variant(family: str, problem: Problem, **changes: int) -> Problem:
    return replace(problem, family=family, task=problem.name, **changes)


SUITES = {
    "core": [
        *(create_table_problem(*names) for names in _TABLES),
        *map(create_lcbench_problem, _LCBENCH_TASKS),
        *map(create_xgboost_problem, ["40966", "1063", "307", "188"]),
        *(
            create_bbob_problem(*pair)
            for pair in [(2, 5), (7, 5), (8, 5), (14, 10), (15, 10), (21, 5)]
        ),
    ],
    "more": [
        *(create_table_problem(*names) for names in _OTHER_TABLES),
        *map(create_lcbench_problem, _OTHER_LCBENCH_TASKS),
        *map(create_xgboost_problem, ["1067", "1480", "31", "37"]),
        *(
            create_bbob_problem(*pair)
            for pair in [(3, 5), (6, 5), (10, 5), (13, 10), (17, 10), (22, 5)]
        ),
    ],
    # Not used to tune any constant. All tabular benchmarks are already in the suites above.
    "held-out": [
        *map(create_lcbench_problem, ["167201", "168329", "189909"]),
        *map(create_xgboost_problem, ["1494", "23", "23381", "29", "40496", "40536"]),
        *(create_bbob_problem(f, 5) for f in (4, 13, 16, 24)),
        *(create_bbob_problem(f, 10) for f in (6, 8, 19, 21)),
    ],
    "hard": [
        *(
            _create_variant("1000-trials", problem, budget=1000)
            for problem in [
                create_bbob_problem(8, 5),
                create_bbob_problem(15, 10),
                create_xgboost_problem("307"),
                create_table_problem(*_TABLES[0]),
            ]
        ),
        *(
            _create_variant("30-dimensions", create_bbob_problem(f, 30), budget=300)
            for f in (2, 8, 15)
        ),
        *(
            _create_variant("100-dimensions", create_bbob_problem(f, 100), budget=300)
            for f in (2, 3, 8)
        ),
        add_noise(create_bbob_problem(1, 5), 3),
        add_noise(create_lcbench_problem("167168"), 2),
        add_noise(create_table_problem(*_TABLES[1]), 0.5),
        *(
            _create_variant("8-pending", problem, n_pending=8)
            for problem in [
                create_bbob_problem(8, 5),
                create_lcbench_problem("189905"),
                create_xgboost_problem("307"),
                create_table_problem(*_TABLES[0]),
            ]
        ),
        *map(create_deceptive_problem, (2, 4)),
        *(
            create_training_problem(build_model, dataset)
            for build_model in (build_svm, build_lightgbm)
            for dataset in ("diabetes", "breast_cancer")
        ),
    ],
    "epochs": [*map(create_lcbench_epoch_problem, _LCBENCH_TASKS + _OTHER_LCBENCH_TASKS)],
    "objectives": [
        *(objectives_and_constraints.create_zdt_problem(number, 8) for number in (1, 2, 3)),
        objectives_and_constraints.create_dtlz2_problem(6, 2),
        objectives_and_constraints.create_dtlz2_problem(8, 3),
        *(objectives_and_constraints.create_loss_and_time_problem(*names) for names in _TABLES),
    ],
    "long-objectives": [
        replace(problem, task=f"{problem.task}-long", budget=5000)
        for problem in [
            objectives_and_constraints.create_zdt_problem(1, 8),
            objectives_and_constraints.create_zdt_problem(3, 8),
            objectives_and_constraints.create_dtlz2_problem(8, 3),
        ]
    ],
    "constraints": [
        *objectives_and_constraints.CONSTRAINED_FUNCTIONS,
        *(objectives_and_constraints.create_time_constrained_problem(*names) for names in _TABLES),
    ],
}
