"""SASRec (Kang and McAuley, 2018) in PyTorch, with the softmax over all items that later work found far better than its
one negative (Klenitskiy and Vasilev, 2023)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


class SASRec(nn.Module):
    """Item 0 is padding, which comes last."""

    def __init__(self, items: int, length: int, dropout: float, width: int = 64) -> None:
        super().__init__()
        self.items, self.positions = nn.Embedding(items + 1, width), nn.Embedding(length, width)
        for table in (self.items, self.positions):
            nn.init.normal_(table.weight, std=0.02)
        block = nn.TransformerEncoderLayer(width, 1, width, dropout, batch_first=True, norm_first=True)
        self.blocks = nn.TransformerEncoder(block, 2, nn.LayerNorm(width), enable_nested_tensor=False)
        self.dropout = nn.Dropout(dropout)

    def forward(self, sequences: Tensor) -> Tensor:
        length = sequences.shape[1]
        x = self.items(sequences) * self.items.embedding_dim**0.5 + self.positions.weight[:length]
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        states: Tensor = self.blocks(self.dropout(x), mask, is_causal=True)
        return states


def best_quality(
    histories: Sequence[Sequence[int]], judge: Callable[[Tensor], float], dropout: float, longest: int = 50
) -> float:
    """Items count from 1. `judge` gets each user's top 10 after each epoch, and stops training if it gains no more."""
    torch.manual_seed(0)
    rows = nn.utils.rnn.pad_sequence([torch.tensor(one[-longest:]) for one in histories], batch_first=True)
    model = SASRec(int(rows.max()), rows.shape[1], dropout)
    optimizer = torch.optim.Adam(model.parameters(), 0.003, betas=(0.9, 0.98))
    qualities: list[float] = []
    while len(qualities) < 5 or max(qualities[-4:]) > max(qualities[:-4]):
        model.train()
        for batch in rows[torch.randperm(len(rows))].split(128):
            is_event = batch[:, 1:] > 0
            scores = model(batch[:, :-1])[is_event] @ model.items.weight.T
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(scores, batch[:, 1:][is_event]))
            optimizer.step()
        with torch.no_grad():
            latest = model.eval()(rows)[torch.arange(len(rows)), (rows > 0).sum(1) - 1]
            scores = (latest @ model.items.weight.T).scatter(1, nn.functional.pad(rows, (0, 1)), -torch.inf)
            qualities.append(judge(scores.topk(10).indices))
    return max(qualities)
