import tunekit

SPACE = """
degree = { low = 2, high = 5, when = { kernel = "poly" } }
lr = { low = 1e-5, high = 1.0, log = true }
kernel = ["rbf", "poly"]
"""


def load_cli_study():
    return tunekit.load_study(storage="s.db")


RUN_COMMAND = "run s.db --space space.toml --sampler tpe --seed 0 --total-trials"
