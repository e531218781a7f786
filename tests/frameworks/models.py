from pathlib import Path

import lightning
import torch

QUIET_OPTIONS = dict.fromkeys(
    ["logger", "enable_progress_bar", "enable_checkpointing", "enable_model_summary"], False
)
LOADER = torch.utils.data.DataLoader(torch.ones(16, 1), batch_size=4)


class LinearModel(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.slope = torch.nn.Parameter(torch.zeros(1))

    def compute_loss(self, batch):
        return ((self.slope * batch - 1) ** 2).mean()

    def training_step(self, batch, _):
        self.log("train_loss", loss := self.compute_loss(batch), on_step=False, on_epoch=True)
        return loss

    def validation_step(self, batch, _):
        self.log("val_loss", self.compute_loss(batch), sync_dist=True)

    def on_train_epoch_end(self):
        self.log("logged_last", float(self.current_epoch))
        Path(f"epochs-{self.global_rank}").write_text(str(self.current_epoch + 1))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.02)
