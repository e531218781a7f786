"""The Hydra sweeper, `hydra/sweeper=tunekit`."""
