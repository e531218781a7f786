"""Tune a data-parallel model: `torchrun --nproc-per-node 2 with_torchrun.py`.

After Ctrl-C, a rerun resumes the trial from its checkpoint.
"""

import sys

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch.nn.functional import cross_entropy

import tunekit
from tunekit.integration import optimize_distributed

X, y = map(torch.tensor, load_digits(return_X_y=True))
X = X.float() / 16


def objective(trial: tunekit.Trial) -> float:
    torch.manual_seed(trial.number)
    width = trial.suggest_int("width", 4, 128, log=True)
    net = torch.nn.Sequential(
        torch.nn.Linear(64, width), torch.nn.ReLU(), torch.nn.Linear(width, 10)
    )
    optimizer = torch.optim.Adam(net.parameters(), trial.suggest_float("rate", 1e-5, 1, log=True))
    checkpoint_path, first_epoch = trial.directory / "last.pt", 0
    if checkpoint_path.exists():
        first_epoch, net_state, optimizer_state = torch.load(checkpoint_path)
        net.load_state_dict(net_state)
        optimizer.load_state_dict(optimizer_state)
    model = torch.nn.parallel.DistributedDataParallel(net)
    shard = torch.arange(1024)[dist.get_rank() :: dist.get_world_size()]
    for epoch in range(first_epoch, 15):
        for batch in shard.chunk(4):
            optimizer.zero_grad()
            cross_entropy(model(X[batch]), y[batch]).backward()
            optimizer.step()
        trial.report(compute_loss(net), epoch)
        if dist.get_rank() == 0:
            temporary_path = checkpoint_path.with_suffix(".tmp")
            torch.save((epoch + 1, net.state_dict(), optimizer.state_dict()), temporary_path)
            temporary_path.replace(checkpoint_path)
        if trial.should_prune():
            raise tunekit.TrialPruned
    return compute_loss(net)


@torch.no_grad()
def compute_loss(net: torch.nn.Module) -> float:
    return cross_entropy(net(X[1024:]), y[1024:]).item()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    study = optimize_distributed(
        lambda: tunekit.create_study(storage="torchrun.db", load_if_exists=True, seed=0),
        objective,
        total_trials=int(sys.argv[1]) if sys.argv[1:] else 20,
    )
    if study is not None:  # Only in rank 0.
        print(study.summary())
    dist.destroy_process_group()
